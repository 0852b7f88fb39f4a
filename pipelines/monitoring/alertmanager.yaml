# Add these routes, this receiver and these inhibitions to your Alertmanager's. docs/live.md says what `serve` needs.
route:
  receiver: people  # stands for your own
  routes:
    - receiver: hearank
      matchers: ['alertname =~ "(?i).*(xid|gpu|ecc).*"']  # put your own alerts on GPUs here
      group_by: [alertname]
      group_wait: 0s
      group_interval: 10s
      continue: true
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
inhibit_rules:
  # Once all data has stopped, every host and source is unobserved.
  - source_matchers: ['alertname = "HearankDataStopped"']
    target_matchers: ['alertname =~ "HearankHostsUnobserved|HearankSourceLost"']
    equal: [job]
  # Its hosts' exporters are not to blame.
  - source_matchers: ['alertname = "HearankSourceDown"']
    target_matchers: ['alertname = "HearankSourceLost"']
    equal: [job, source]
