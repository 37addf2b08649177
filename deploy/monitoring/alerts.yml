# Prometheus alert rules. Scrape /metrics on port 15672 of every node, under the job name warren.
groups:
  - name: warren
    rules:
      - alert: WarrenNodeNotServing
        expr: up{job="warren"} == 0 or warren_ready == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is down or serves no clients; its /readyz says why"
      - alert: WarrenHasNoLeader
        # Nodes that are down report nothing, and count as 0.
        expr: max by (job) (warren_leader or 0 * up{job="warren"}) == 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: The cluster has lost its majority, and confirms nothing
      - alert: WarrenCannotSurviveAFailure
        expr: warren_failures_tolerated == 0 and warren_members > 1 and warren_leader == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: One more failure would stop the cluster; `warren status` shows which node is missing
      - alert: WarrenBlocksPublishers
        expr: rabbitmq_alarms_free_disk_space_watermark == 1 or rabbitmq_alarms_memory_used_watermark == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is low on disk or memory; drain the queues or give it more"
      - alert: WarrenDiskFillsUp
        expr: predict_linear(rabbitmq_disk_space_available_bytes[30m], 4 * 3600) < rabbitmq_disk_space_available_limit_bytes
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} will block publishers within four hours at this rate"
      - alert: WarrenLeaderKeepsChanging
        expr: increase(warren_leader_changes_total[15m]) > 5
        labels: { severity: warning }
        annotations:
          summary: Disks or the network stall; see warren_log_sync_seconds and --election-timeout-ms
      - alert: WarrenDropsMessages
        expr: sum by (job, reason) (rate(warren_messages_dropped_total{reason!~"duplicate|deleted"}[5m])) > 0
        for: 10m
        labels: { severity: info }
        annotations:
          summary: "Messages are dropped as {{ $labels.reason }}, with no dead-letter queue to take them"
