# Prometheus rules. They work on `hearank serve` and on the node-exporter textfile alike.
# docs/how-to/alerts.md sets them up. No name may hold "xid", "gpu" or "ecc", which alertmanager.yaml takes for a failure.
# Those with an `id` keep only labels that stand, so that a second replica or a new pod raises no second alert.
groups:
  - name: hearank
    interval: 20s  # with a scrape every 30 s, an alert follows its refresh within a minute
    rules:
      - alert: HearankListMissing
        expr: absent(hearank_list_expiry_timestamp_seconds)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: No risk list is being exported.
          description: The server is down, the textfile is gone, or no run has finished. Run `hearank doctor`.
      - alert: HearankListStale
        expr: time() > hearank_list_expiry_timestamp_seconds
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The risk list has expired.
          description: The extender is neutral, and marks on nodes are no longer renewed. Check the nightly task.
      - alert: HearankListUnreadable
        expr: hearank_list_load_failing == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The newest risk list cannot be read.
          description: An older list stays in service, if there is one. `hearank doctor` names the file or folder.
      - alert: HearankListHeld
        expr: hearank_list_held == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The newest risk list is doubtful, and no sync applies it.
          description: Read why in `hearank doctor`. Mend the cause and rank again, or run `hearank confirm`.
      - alert: HearankDataStopped
        # Lists go on being made and look fresh, so this sets each against its own data, not against the clock.
        # A store that only imports files has no ingest, and its data may end at its last failure.
        # It goes by the freshest source. One of several that stops raises HostsUnobserved or SourceLost instead.
        expr: >-
          hearank_list_as_of_timestamp_seconds - hearank_list_data_until_timestamp_seconds > 4 * 3600
          and ignoring (task) hearank_task_failing{task="ingest"}
          or hearank_list_as_of_timestamp_seconds - hearank_list_data_until_timestamp_seconds > 14 * 24 * 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The newest list was made from data that had stopped {{ $value | humanizeDuration }} earlier.
          description: Later failures are missing from it. Check the hourly ingest or your imports.
      - alert: HearankTaskFailing
        expr: hearank_task_failing == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: hearank's last {{ $labels.task }} failed.
          description: Read the task's log, or run `hearank doctor`.
      - alert: HearankRunOverdue
        expr: time() - hearank_last_success_timestamp_seconds{task="run"} > 26 * 3600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The nightly task has not succeeded for over 26 hours.
          description: Check that it is still scheduled.
      - alert: HearankRefreshOverdue
        # It ends after a day, so that one refresh by hand does not raise it for ever.
        expr: time() - hearank_last_success_timestamp_seconds{task="refresh"} > 10 * 60 < 24 * 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No refresh has succeeded for over 10 minutes.
          description: New failures do not reach the schedulers. Check `hearank schedule`, or run `hearank doctor`.
      - alert: HearankGroupDark
        # One for a rack, and none for its hosts. It stays the same one while they turn from silent to down,
        # and over a restart of the server.
        expr: >-
          max by (job, cluster, namespace, level, name)
          (last_over_time(hearank_trouble_hosts{level!="host",status=~"down|silent",planned="false"}[5m]))
        for: 0m
        labels: {severity: warning, id: "dark/{{ $labels.level }}/{{ $labels.name }}"}
        annotations:
          summary: "{{ $labels.level }}{{ with $labels.name }} {{ . }}{{ end }}: {{ $value }} hosts are silent or down."
          description: Look for what they share, such as power or a switch. `hearank top` says since when.
          link: >-
            {{ with printf "last_over_time(hearank_page_info{job=%q}[1d])" $labels.job | query }}
            {{- . | first | label "url" }}{{ end }}
            {{- with $labels.name }}#q={{ printf "%s=%s" $labels.level . | urlquery }}{{ end }}
      - alert: HearankHostsSilent
        # Hosts that stop one by one are in no group, and a few always do.
        expr: >-
          hearank_trouble_hosts{level="host",status="silent",planned="false"} >= 3
          > ignoring (level, status, planned, state) 0.05 * hearank_list_hosts{state="ranked"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} scattered hosts are silent, which is over 5% of the fleet."
          description: None of them is in the safe tier. Check their exporters, or retire the hosts.
      - alert: HearankGroupSlow
        expr: >-
          max by (job, cluster, namespace, level, name)
          (last_over_time(hearank_trouble_hosts{level!="host",status="slow"}[5m]))
        for: 0m
        labels: {severity: warning, id: "slow/{{ $labels.level }}/{{ $labels.name }}"}
        annotations:
          summary: "{{ $labels.level }}{{ with $labels.name }} {{ . }}{{ end }}: {{ $value }} hosts are slow."
          description: Look for what they share, such as cooling, power or a switch. `hearank slow` gives the causes.
          link: >-
            {{ with printf "last_over_time(hearank_page_info{job=%q}[1d])" $labels.job | query }}
            {{- . | first | label "url" }}{{ end }}
            {{- with $labels.name }}#q={{ printf "%s=%s" $labels.level . | urlquery }}{{ end }}
      - alert: HearankHostsSlow
        expr: max without (status, planned, level) (last_over_time(hearank_trouble_hosts{level="host",status="slow"}[5m]))
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "Scattered hosts with a degraded card or link: {{ $value }}."
          description: Each slows every job that it is in. `hearank actions` says what to check.
      - alert: HearankHostsUnobserved
        expr: >-
          hearank_list_hosts{state="unobserved"} / ignoring (state) hearank_list_hosts{state="ranked"} > 0.05
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Over 5% of hosts are unobserved.
          description: Their failures go unseen. hearank_source_unobserved_hosts and `hearank doctor` name the source.
      - alert: HearankSourceDown
        expr: time() - hearank_source_down_since_timestamp_seconds
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.source }} has been down for {{ $value | humanizeDuration }}."
          description: No newer failure there is known. `hearank doctor` says why it cannot be read.
      - alert: HearankSourceLost
        # One small cluster can go dark well within 5% of a large fleet.
        expr: hearank_source_unobserved_hosts{source!=""} >= 20
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.source }} no longer observes {{ $value }} of its hosts."
          description: Their failures go unseen. Check that server and their exporters, or retire the hosts.
      - alert: HearankProbationWidespread
        expr: hearank_list_probation_hosts / ignoring (state) hearank_list_hosts{state="ranked"} > 0.25
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value | humanizePercentage }} of hosts are on probation."
          description: None of them is in the safe tier. Look in `hearank incidents` for a common cause.
      - alert: HearankBadRollout
        expr: max by (job, cluster, namespace, field, value) (last_over_time(hearank_rollout_failure_ratio[1h]))
        for: 0m
        labels: {severity: warning, id: "rollout/{{ $labels.field }}/{{ $labels.value }}"}
        annotations:
          summary: >-
            Hosts with {{ $labels.field }} {{ $labels.value }} fail {{ printf "%.1f" $value }} times as often as their
            peers did in the same weeks.
          description: Consider halting the rollout. `hearank compare` gives the rates by this field, with intervals.
          link: >-
            {{ with printf "last_over_time(hearank_page_info{job=%q}[1d])" $labels.job | query }}
            {{- . | first | label "url" }}{{ end }}
            {{- "#compare=" }}{{ $labels.field | urlquery }}&q={{ printf "%s=%s" $labels.field $labels.value | urlquery }}
      - alert: HearankActionDue
        # Each of these values is the time of the work list that it came from. An action fires, in its newest words,
        # while the newest work list that any replica has exported has it. So an answer ends it at once, and a missed
        # scrape, a restart or a replica that is behind changes nothing. The work list adds about three series an
        # action to a scrape, and at most 20,500. A summary is cut at 500 characters.
        expr: >-
          topk by (job, cluster, namespace, id) (1,
            max by (job, cluster, namespace, id, action, host, summary, link)
            (max_over_time(hearank_action_alert_timestamp_seconds[1d]))
          )
          and on (job, cluster, namespace, id) (
            max by (job, cluster, namespace, id) (max_over_time(hearank_action_listed_timestamp_seconds[1d]))
            >= on (job, cluster, namespace) group_left ()
            max by (job, cluster, namespace) (max_over_time(hearank_actions_listed_timestamp_seconds[1d]))
          )
        for: 0m
        labels: {severity: info, summary: "", link: ""}  # an empty label is dropped, so new words make no new alert
        annotations:
          summary: "{{ $labels.summary }}"
          description: >-
            Answer it with `hearank actions done {{ $labels.id }} --reason TEXT`, or the same with `decline`.
          link: "{{ $labels.link }}"
      - alert: HearankActionsCut
        expr: max by (job, cluster, namespace, action) (last_over_time(hearank_actions_cut[5m])) > 0
        for: 0m
        labels: {severity: warning, id: "cut/{{ $labels.action }}"}
        annotations:
          summary: >-
            {{ $value }} more {{ reReplaceAll "^return$" "RMA" $labels.action }} actions are open than the 100 that
            raise alerts.
          description: Each gets its alert as older ones are answered. Look in `hearank actions` for a common cause.
          link: >-
            {{ with printf "last_over_time(hearank_page_info{job=%q}[1d])" $labels.job | query }}
            {{- . | first | label "url" }}{{ end }}
            {{- "#actions" }}
      - alert: HearankActionsOpen
        # A server that has just started has no work list yet, which must not end the alert and raise it again.
        expr: >-
          max by (job, cluster, namespace, action) (last_over_time(hearank_actions{action=~"return|replace"}[5m])) > 0
        for: 0m
        labels: {severity: info}
        annotations:
          summary: 'Cards to {{ reReplaceAll "^return$" "RMA" $labels.action }}: {{ $value }}.'
          description: "`hearank actions` says which and why. Mark each as done or declined."
      - alert: HearankModelWeak
        expr: hearank_model_quality{metric="auc"} < 0.55
        for: 1h
        labels: {severity: info}
        annotations:
          summary: The model ranks hosts little better than chance.
          description: Compare it with counting in `hearank backtest` before acting on its list.
