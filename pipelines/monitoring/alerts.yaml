# Prometheus rules. They work on `hearank serve` and on the node-exporter textfile alike.
groups:
  - name: hearank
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
          description: The extender is neutral, and marks on nodes are no longer renewed. Check the nightly job.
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
      - alert: HearankTaskFailing
        expr: hearank_task_failing == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: hearank's last {{ $labels.task }} failed.
          description: Read the job's log, or run `hearank doctor`.
      - alert: HearankRunOverdue
        expr: time() - hearank_last_success_timestamp_seconds{task="run"} > 26 * 3600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The nightly job has not succeeded for over 26 hours.
          description: Check that it is still scheduled.
      - alert: HearankRefreshOverdue
        # It ends after a day, so that one refresh by hand does not raise it for ever.
        expr: time() - hearank_last_success_timestamp_seconds{task="refresh"} > 10 * 60 < 24 * 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No refresh has succeeded for over 10 minutes.
          description: New failures do not reach the schedulers. Check `hearank schedule`, or run `hearank doctor`.
      - alert: HearankHostsUnobserved
        expr: >-
          hearank_list_hosts{state="unobserved"} / ignoring (state) hearank_list_hosts{state="ranked"} > 0.05
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Over 5% of hosts have stopped reporting.
          description: Their failures go unseen. hearank_source_unobserved_hosts and `hearank doctor` name the source.
      - alert: HearankModelWeak
        expr: hearank_model_quality{metric="auc"} < 0.55
        for: 1h
        labels: {severity: info}
        annotations:
          summary: The model ranks hosts little better than chance.
          description: Compare it with counting in `hearank backtest` before acting on its list.
