groups:
  - name: penstock
    rules:
      - alert: PenstockDown
        expr: up{job="penstock"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Penstock does not answer scrapes.

      - alert: PenstockDiskFull
        expr: penstock_disk_full == 1
        labels: {severity: critical}
        annotations:
          summary: New entries are refused. Add space, or trim or delete streams.

      - alert: PenstockDiskFilling
        expr: predict_linear(penstock_disk_free_bytes[1h], 4 * 3600) < 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: At this rate the disk is full within four hours.

      - alert: PenstockSlowSyncs
        expr: histogram_quantile(0.99, rate(penstock_sync_duration_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One sync in a hundred takes over 100 ms, and every write waits for one.

      - alert: PenstockErrors
        expr: >-
          sum without (code) (rate(penstock_errors_total[5m]))
          / sum without (command) (rate(penstock_commands_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than one command in twenty gets an error.

      - alert: PenstockClientsNearLimit
        expr: penstock_connected_clients / penstock_max_clients > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 90% of maxclients are connected.

      - alert: PenstockClientMemoryNearLimit
        expr: penstock_client_memory_bytes / penstock_client_memory_limit_bytes > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 80% of client-memory is used, so large requests will soon be refused.

      - alert: PenstockGroupBehind
        expr: penstock_group_oldest_unread_age_seconds > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Group {{ $labels.group }} of {{ $labels.stream }} has not read an entry that is over five minutes old.

      - alert: PenstockGroupStuck
        expr: penstock_group_oldest_pending_age_seconds > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Group {{ $labels.group }} of {{ $labels.stream }} has not acknowledged an entry that was delivered over 15 minutes ago.

      - alert: PenstockDeadLetters
        expr: increase(penstock_group_dead_letters_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Group {{ $labels.group }} of {{ $labels.stream }} has moved entries to its dead-letter stream.

      - alert: PenstockTrimmedUnconsumed
        expr: increase(penstock_trimmed_unconsumed_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Trimming removed entries that a group had not acknowledged.

      - alert: PenstockRetentionSuspended
        expr: penstock_streams_retention_suspended > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A stream with retention has no consumer group, so nothing trims it.

      - alert: PenstockUnreadableKeys
        expr: penstock_survey_unreadable_keys > 0
        labels: {severity: critical}
        annotations:
          summary: Some keys cannot be read. Run penstock check on the data directory.

      - alert: PenstockSurveyOld
        expr: penstock_survey_age_seconds > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The figures for groups and stores are over ten minutes old, so their alerts come late.
