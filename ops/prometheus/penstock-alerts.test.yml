# Each alert has a sick instance, which must fire in time and no sooner, and a well one, which must not.
rule_files: [penstock-alerts.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - {series: 'up{instance="sick", job="penstock"}', values: 1 0x30}
      - {series: 'up{instance="well", job="penstock"}', values: 1 0 1x30}
    alert_rule_test:
      - {alertname: PenstockDown, eval_time: 1m}
      - alertname: PenstockDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {instance: sick, job: penstock, severity: critical}
            exp_annotations:
              summary: Penstock does not answer scrapes.

  - interval: 1m
    input_series:
      - {series: 'penstock_disk_full{instance="sick"}', values: 0 0 1x5}
      - {series: 'penstock_disk_full{instance="well"}', values: 0x7}
    alert_rule_test:
      - {alertname: PenstockDiskFull, eval_time: 1m}
      - alertname: PenstockDiskFull
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: sick, severity: critical}
            exp_annotations:
              summary: New entries are refused. Add space, or trim or delete streams.

  - interval: 1m
    input_series:
      - {series: 'penstock_disk_free_bytes{instance="sick"}', values: 20000-100x60}
      - {series: 'penstock_disk_free_bytes{instance="well"}', values: 90000-100x60}
    alert_rule_test:
      - {alertname: PenstockDiskFilling, eval_time: 10m}
      - alertname: PenstockDiskFilling
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: sick, severity: warning}
            exp_annotations:
              summary: At this rate the disk is full within four hours.

  - interval: 1m
    input_series:
      - {series: 'penstock_sync_duration_seconds_bucket{instance="sick", le="0.1"}', values: 0+90x30}
      - {series: 'penstock_sync_duration_seconds_bucket{instance="sick", le="1"}', values: 0+100x30}
      - {series: 'penstock_sync_duration_seconds_bucket{instance="sick", le="+Inf"}', values: 0+100x30}
      - {series: 'penstock_sync_duration_seconds_bucket{instance="well", le="0.1"}', values: 0+100x30}
      - {series: 'penstock_sync_duration_seconds_bucket{instance="well", le="1"}', values: 0+100x30}
      - {series: 'penstock_sync_duration_seconds_bucket{instance="well", le="+Inf"}', values: 0+100x30}
    alert_rule_test:
      - {alertname: PenstockSlowSyncs, eval_time: 5m}
      - alertname: PenstockSlowSyncs
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: sick, severity: warning}
            exp_annotations:
              summary: One sync in a hundred takes over 100 ms, and every write waits for one.

  - interval: 1m
    input_series:
      - {series: 'penstock_errors_total{instance="sick", code="ERR"}', values: 0+10x30}
      - {series: 'penstock_commands_total{instance="sick", command="xadd"}', values: 0+100x30}
      - {series: 'penstock_errors_total{instance="well", code="ERR"}', values: 0+1x30}
      - {series: 'penstock_commands_total{instance="well", command="xadd"}', values: 0+100x30}
    alert_rule_test:
      - {alertname: PenstockErrors, eval_time: 5m}
      - alertname: PenstockErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: sick, severity: warning}
            exp_annotations:
              summary: More than one command in twenty gets an error.

  - interval: 1m
    input_series:
      - {series: 'penstock_connected_clients{instance="sick"}', values: 95x30}
      - {series: 'penstock_max_clients{instance="sick"}', values: 100x30}
      - {series: 'penstock_connected_clients{instance="well"}', values: 85x30}
      - {series: 'penstock_max_clients{instance="well"}', values: 100x30}
    alert_rule_test:
      - {alertname: PenstockClientsNearLimit, eval_time: 4m}
      - alertname: PenstockClientsNearLimit
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: sick, severity: warning}
            exp_annotations:
              summary: Over 90% of maxclients are connected.

  - interval: 1m
    input_series:
      - {series: 'penstock_group_oldest_unread_age_seconds{instance="sick", stream="orders", group="billing"}', values: 0+60x30}
      - {series: 'penstock_group_oldest_unread_age_seconds{instance="well", stream="orders", group="billing"}', values: 200x30}
    alert_rule_test:
      - {alertname: PenstockGroupBehind, eval_time: 10m}
      - alertname: PenstockGroupBehind
        eval_time: 12m
        exp_alerts:
          - exp_labels: {instance: sick, stream: orders, group: billing, severity: warning}
            exp_annotations:
              summary: Group billing of orders has not read an entry that is over five minutes old.

  - interval: 1m
    input_series:
      - {series: 'penstock_group_oldest_pending_age_seconds{instance="sick", stream="orders", group="billing"}', values: 0+60x30}
      - {series: 'penstock_group_oldest_pending_age_seconds{instance="well", stream="orders", group="billing"}', values: 800x30}
    alert_rule_test:
      - {alertname: PenstockGroupStuck, eval_time: 20m}
      - alertname: PenstockGroupStuck
        eval_time: 22m
        exp_alerts:
          - exp_labels: {instance: sick, stream: orders, group: billing, severity: warning}
            exp_annotations:
              summary: Group billing of orders has not acknowledged an entry that was delivered over 15 minutes ago.

  - interval: 1m
    input_series:
      - {series: 'penstock_group_dead_letters_total{instance="sick", stream="orders", group="billing"}', values: 3x5 4x5}
      - {series: 'penstock_group_dead_letters_total{instance="well", stream="orders", group="billing"}', values: 3x11}
    alert_rule_test:
      - {alertname: PenstockDeadLetters, eval_time: 5m}
      - alertname: PenstockDeadLetters
        eval_time: 7m
        exp_alerts:
          - exp_labels: {instance: sick, stream: orders, group: billing, severity: warning}
            exp_annotations:
              summary: Group billing of orders has moved entries to its dead-letter stream.

  - interval: 1m
    input_series:
      - {series: 'penstock_trimmed_unconsumed_total{instance="sick"}', values: 0x5 9x5}
      - {series: 'penstock_trimmed_unconsumed_total{instance="well"}', values: 9x5 0x5}
    alert_rule_test:
      - {alertname: PenstockTrimmedUnconsumed, eval_time: 5m}
      - alertname: PenstockTrimmedUnconsumed
        eval_time: 7m
        exp_alerts:
          - exp_labels: {instance: sick, severity: critical}
            exp_annotations:
              summary: Trimming removed entries that a group had not acknowledged.

  - interval: 1m
    input_series:
      - {series: 'penstock_survey_unreadable_keys{instance="sick"}', values: 0 0 1x5}
      - {series: 'penstock_survey_unreadable_keys{instance="well"}', values: 0x7}
    alert_rule_test:
      - {alertname: PenstockUnreadableKeys, eval_time: 1m}
      - alertname: PenstockUnreadableKeys
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: sick, severity: critical}
            exp_annotations:
              summary: Some keys cannot be read. Run penstock check on the data directory.

  - interval: 1m
    input_series:
      - {series: 'penstock_survey_age_seconds{instance="sick"}', values: 0+60x30}
      - {series: 'penstock_survey_age_seconds{instance="well"}', values: 30x30}
    alert_rule_test:
      - {alertname: PenstockSurveyOld, eval_time: 15m}
      - alertname: PenstockSurveyOld
        eval_time: 17m
        exp_alerts:
          - exp_labels: {instance: sick, severity: warning}
            exp_annotations:
              summary: The figures for groups and stores are over ten minutes old, so their alerts come late.

  - interval: 1m
    input_series:
      - {series: 'penstock_streams_retention_suspended{instance="sick"}', values: 1x20}
      - {series: 'penstock_streams_retention_suspended{instance="well"}', values: 1x5 0x14}
    alert_rule_test:
      - {alertname: PenstockRetentionSuspended, eval_time: 14m}
      - alertname: PenstockRetentionSuspended
        eval_time: 16m
        exp_alerts:
          - exp_labels: {instance: sick, severity: warning}
            exp_annotations:
              summary: A stream with retention has no consumer group, so nothing trims it.

  - interval: 1m
    input_series:
      - {series: 'penstock_client_memory_bytes{instance="sick"}', values: 85x10}
      - {series: 'penstock_client_memory_bytes{instance="well"}', values: 75x10}
      - {series: 'penstock_client_memory_limit_bytes{instance="sick"}', values: 100x10}
      - {series: 'penstock_client_memory_limit_bytes{instance="well"}', values: 100x10}
    alert_rule_test:
      - {alertname: PenstockClientMemoryNearLimit, eval_time: 4m}
      - alertname: PenstockClientMemoryNearLimit
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: sick, severity: warning}
            exp_annotations:
              summary: Over 80% of client-memory is used, so large requests will soon be refused.
