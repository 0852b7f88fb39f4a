# Add these routes, receivers and inhibitions to your Alertmanager's. docs/how-to/alerts.md says what each needs.
route:
  receiver: people  # stands for your own
  routes:
    - receiver: hearank
      matchers: ['alertname =~ "(?i).*(xid|gpu|ecc).*"']  # put your own alerts on GPUs here
      group_by: [alertname]
      group_wait: 0s
      group_interval: 10s
      continue: true
    - receiver: hearank-chat
      matchers: ['alertname =~ "Hearank(ActionDue|ActionsCut|BadRollout|GroupDark|GroupSlow)"']
      group_by: [job, cluster, namespace, id]  # a message each, so that a new one repeats no other
      group_wait: 0s
      group_interval: 30s
      repeat_interval: 5d  # the longest that Alertmanager remembers, unless you raise --data.retention
      continue: true
    - receiver: hearank-tickets  # these can wait for the morning, so they go no further
      matchers: ['alertname =~ "Hearank(ActionDue|ActionsCut|BadRollout)"']
      group_by: [job, cluster, namespace, id]
      group_wait: 0s
      group_interval: 30s
      repeat_interval: 5d
    - receiver: people
      matchers: ['alertname =~ "Hearank.*"']
      group_by: [job]  # one fault raises several of these, and each replica of the server raises its own
      repeat_interval: 24h
    - receiver: people  # once one route matches, the parent's receiver is not used, so name it again
receivers:
  - name: people
  - name: hearank
    webhook_configs:
      - url: http://127.0.0.1:8080/v1/alerts
        send_resolved: false
        max_alerts: 1  # hearank reads none of them, and a storm's body would be over its limit
        http_config:
          authorization:
            credentials_file: hearank-token  # beside this file
  - name: hearank-chat
    slack_configs:  # Mattermost and Rocket.Chat take the same
      - api_url_file: /etc/alertmanager/chat-webhook  # holds the address of your incoming webhook
        send_resolved: true
        title: '{{ .CommonLabels.alertname | reReplaceAll "^Hearank" "" }}{{ if eq .Status "resolved" }}: over{{ end }}'
        title_link: "{{ .CommonAnnotations.link }}"
        # Hosts' names and the like must become no link and no mention.
        text: &text >-
          {{ .CommonAnnotations.summary | reReplaceAll "&" "&amp;" | reReplaceAll "<" "&lt;" | reReplaceAll ">" "&gt;"
          | reReplaceAll "[]@]" "${0}\u200b" }}{{ if eq .Status "firing" }} {{ .CommonAnnotations.description }}{{ end }}
        fallback: *text
        mrkdwn_in: [pretext]  # which is empty. With no list, the text would be read as markup
  - name: hearank-tickets
    webhook_configs:
      - url: http://127.0.0.1:9097/alert  # your ticket system's hook for Alertmanager. Key its tickets by the label `id`
        send_resolved: true
inhibit_rules:
  # Once all data has stopped, every host and source is unobserved.
  - source_matchers: ['alertname = "HearankDataStopped"']
    target_matchers: ['alertname =~ "HearankHostsUnobserved|HearankSourceLost"']
    equal: [job]
  # Its hosts' exporters are not to blame.
  - source_matchers: ['alertname = "HearankSourceDown"']
    target_matchers: ['alertname = "HearankSourceLost"']
    equal: [job, source]
