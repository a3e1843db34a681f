# Prometheus rules. They assume that the admin port is scraped as job="elbowroom", with honor_labels.
# `just manifests` copies examples/alerts.yaml into the chart.
groups:
  - name: elbowroom
    rules:
      - alert: ElbowroomDown
        expr: absent(up{job="elbowroom"} == 1)
        for: 10m
        annotations:
          summary: No replica is up, so workloads pass unchecked.
      - alert: ElbowroomNotCalled
        expr: sum(increase(apiserver_admission_webhook_fail_open_count{name=~".*[.]elbowroom[.]dev"}[10m])) > 0
        for: 15m
        annotations:
          summary: The API server's calls fail. Check the network path and the caBundle.
      - alert: ElbowroomCacheStale
        expr: elbowroom_cache_age_seconds > 300
        annotations:
          summary: A replica has lost the cluster, and allows everything with a warning.
      - alert: ElbowroomLacksARight
        expr: max by (resource) (elbowroom_missing_rights) == 1
        for: 10m
        annotations:
          summary: "The ClusterRole may not list {{ $labels.resource }}, so some requests are not checked or not denied."
      - alert: ElbowroomCertificateExpiring
        expr: elbowroom_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        annotations:
          summary: The serving certificate has not been renewed.
      - alert: ElbowroomSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(elbowroom_request_duration_seconds_bucket[10m]))) > 0.5
        for: 15m
        annotations:
          summary: Some requests take over half a second.
      - alert: ElbowroomBug
        expr: increase(elbowroom_panics_total[1h]) > 0 or increase(elbowroom_undecodable_objects_total[1h]) > 0
        annotations:
          summary: A request or an object could not be handled. The log names it.
      # The range bridges a change of leader, during which no replica serves the gauge.
      - alert: ElbowroomWorkloadStalls
        expr: max by (kind, namespace, name, code) (max_over_time(elbowroom_workload_trouble{code!="not-judged"}[2m]))
        for: 15m
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} is stuck, or could be ({{ $labels.code }})."
          description: "For the cause and the fixes, run `elbowroom audit -n {{ $labels.namespace }}`."
      - alert: ElbowroomAuditBehind
        expr: time() - max(elbowroom_audit_current_timestamp_seconds) > 600
        for: 10m
        annotations:
          summary: No replica has current verdicts, so a workload without an alert may still be in trouble.
