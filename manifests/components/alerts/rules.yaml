# docs/monitoring.md says what to do about each. A standby queues pods and attempts none, so rules about
# queues and gangs look only at the leader.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: muster
  namespace: muster-system
spec:
  groups:
    - name: muster
      rules:
        - alert: MusterNoLeader
          expr: absent(leader_election_master_status{job="muster"} == 1)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No replica of muster is known to be scheduling.

        - alert: MusterNoStandby
          expr: sum(up{job="muster"}) == 1
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: Only one replica of muster is up.

        - alert: MusterSchedulingStalled
          expr: |
            sum by (instance) (scheduler_pending_pods{job="muster", queue="active"}) > 0
            and on (instance) leader_election_master_status{job="muster"} == 1
            unless on (instance) rate(scheduler_schedule_attempts_total{job="muster"}[5m]) > 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "{{ $value }} pods are ready to be scheduled, and muster attempts none."

        - alert: MusterSchedulingErrors
          expr: |
            sum by (profile) (rate(scheduler_schedule_attempts_total{job="muster", result="error"}[5m]))
            / sum by (profile) (rate(scheduler_schedule_attempts_total{job="muster"}[5m])) > 0.1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value | humanizePercentage }} of the attempts of {{ $labels.profile }} end in an error."

        - alert: MusterWritesBacklogged
          expr: sum(muster_pending_writes{job="muster", precedence!="event"}) > 200
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value }} bindings and statuses are waiting for the API server."

        - alert: MusterProfileNotReady
          expr: max by (profile) (muster_profile_ready{job="muster"}) == 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The latest generation of the SchedulingProfile {{ $labels.profile }} is not in force.

        - alert: MusterQueueNotReady
          expr: |
            max by (queue) (
              muster_queue_ready{job="muster"}
              and on (instance) leader_election_master_status{job="muster"} == 1
            ) == 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The latest generation of the TeamQueue {{ $labels.queue }} is not in force.

        - alert: MusterGuaranteeUnmet
          expr: |
            max by (queue) (
              muster_queue_guarantee_unmet{job="muster"}
              and on (instance) leader_election_master_status{job="muster"} == 1
            ) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: Work in the TeamQueue {{ $labels.queue }} is within a guarantee, and still waits.

        - alert: MusterGangPartlyBound
          expr: |
            max(
              muster_gangs_partly_bound{job="muster"}
              and on (instance) leader_election_master_status{job="muster"} == 1
            ) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value }} gangs hold room without their quorum."
            description: The metric muster_gangs_partly_bound_requests shows how much.

        - alert: MusterPermitTimeouts
          expr: sum by (profile) (increase(muster_permit_timeouts_total{job="muster"}[30m])) > 3
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Pods of {{ $labels.profile }} keep timing out in Permit, or waiting for their victims.

        - alert: MusterGangWaitingLong
          expr: |
            max(
              muster_gang_longest_wait_seconds{job="muster"}
              and on (instance) leader_election_master_status{job="muster"} == 1
            ) > 6 * 3600
          for: 5m
          labels: {severity: info}
          annotations:
            summary: A complete gang has lacked room for {{ $value | humanizeDuration }}.
