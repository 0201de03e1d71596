groups:
  - name: streamclf
    rules:
      - alert: StreamclfLag
        expr: sum by (job) (streamclf_lag_records) > 100000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} is behind its input; give it more CPU or more shards."

      - alert: StreamclfStalled
        expr: max by (job) (streamclf_stalled_seconds) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} makes no progress on its input; the workers' logs say why."

      - alert: StreamclfAccuracyFalling
        expr: >-
          max by (job) (avg_over_time(streamclf_accuracy{window="recent"}[1d]))
          - max by (job) (streamclf_accuracy{window="recent"}) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} is ten points less accurate than over the last day."

      - alert: StreamclfDataChanged
        expr: max by (job, field, change) (streamclf_alarm) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.job }}: {{ with $labels.field }}the field '{{ . }}'{{ else }}the output{{ end }}
            has changed ({{ $labels.change }}); check what feeds it.

      - alert: StreamclfDeadLetters
        # Every worker counts for the whole service, hence max rather than sum.
        expr: >-
          max by (job) (increase(streamclf_rejected_total[10m])
          + increase(streamclf_unmatched_labels_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} has rejected records, or labels that match no event."

      - alert: StreamclfNoActiveWorker
        expr: >-
          group by (job) (up{job=~"streamclf.*"})
          unless on (job) streamclf_status{status=~"active|stalled"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has no active worker; see the workers' logs."

      - alert: StreamclfRefusingRequests
        expr: >-
          sum by (job) (rate(streamclf_http_request_duration_seconds_count{code=~"429|5.."}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} is overloaded, or cannot store records."
