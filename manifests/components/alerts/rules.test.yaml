# For `promtool test rules`, beside a file that holds the spec of rules.yaml. `make test-alerts` runs it.
# Each case lists every alert that fires, so it also shows that the others stay quiet.
rule_files: [spec.yaml]
tests:
  - name: a busy pair, with the standby's view out of date
    interval: 1m
    input_series:
      - &leader {series: 'leader_election_master_status{job="muster", instance="a"}', values: 1+0x60}
      - {series: 'leader_election_master_status{job="muster", instance="b"}', values: 0+0x60}
      - {series: 'up{job="muster", instance="a"}', values: 1+0x60}
      - {series: 'up{job="muster", instance="b"}', values: 1+0x60}
      - &queued {series: 'scheduler_pending_pods{job="muster", instance="a", queue="active"}', values: 7+0x60}
      - {series: 'scheduler_pending_pods{job="muster", instance="b", queue="active"}', values: 7+0x60}
      - &binding
        series: scheduler_schedule_attempts_total{job="muster", instance="a", profile="p", result="scheduled"}
        values: 0+30x60
      - series: scheduler_schedule_attempts_total{job="muster", instance="a", profile="p", result="error"}
        values: 0+3x60
      - {series: 'muster_pending_writes{job="muster", instance="a", precedence="event"}', values: 5000+0x60}
      - {series: 'muster_profile_ready{job="muster", instance="a", profile="p"}', values: 1+0x60}
      - {series: 'muster_permit_timeouts_total{job="muster", instance="a", profile="p"}', values: 0+0x30 2+0x30}
      - {series: 'muster_gangs_partly_bound{job="muster", instance="b"}', values: 1+0x60}
      - {series: 'muster_gang_longest_wait_seconds{job="muster", instance="a"}', values: 0+60x60}
      - {series: 'muster_gang_longest_wait_seconds{job="muster", instance="b"}', values: 90000+60x60}
    promql_expr_test:
      - {expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 45m, exp_samples: []}

  - name: only kube-scheduler leads
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{job="muster", instance="a"}', values: 0+0x60}
      - {series: 'leader_election_master_status{job="kube-scheduler", instance="k"}', values: 1+0x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - {expr: *firing, eval_time: 6m, exp_samples: [{labels: '{alertname="MusterNoLeader"}', value: 1}]}

  - name: nothing is scraped
    interval: 1m
    promql_expr_test:
      - {expr: *firing, eval_time: 6m, exp_samples: [{labels: '{alertname="MusterNoLeader"}', value: 1}]}

  - name: the standby is down
    interval: 1m
    input_series:
      - *leader
      - {series: 'up{job="muster", instance="a"}', values: 1+0x60}
      - {series: 'up{job="muster", instance="b"}', values: 0+0x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 29m, exp_samples: []}
      - {expr: *firing, eval_time: 31m, exp_samples: [{labels: '{alertname="MusterNoStandby"}', value: 1}]}

  - name: attempts stop while pods are queued
    interval: 1m
    input_series:
      - *leader
      - *queued
      - series: scheduler_schedule_attempts_total{job="muster", instance="a", profile="p", result="scheduled"}
        values: 0+10x10 100+0x50
    promql_expr_test:
      - {expr: *firing, eval_time: 15m, exp_samples: []}
      - expr: *firing
        eval_time: 22m
        exp_samples: [{labels: '{alertname="MusterSchedulingStalled"}', value: 1}]

  - name: a quarter of the attempts fail
    interval: 1m
    input_series:
      - *leader
      - *binding
      - series: scheduler_schedule_attempts_total{job="muster", instance="a", profile="p", result="error"}
        values: 0+10x60
    alert_rule_test:
      - alertname: MusterSchedulingErrors
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, profile: p}
            exp_annotations: {summary: 25% of the attempts of p end in an error.}

  - name: a burst of writes, and then a lasting backlog
    interval: 1m
    input_series:
      - *leader
      - series: muster_pending_writes{job="muster", instance="a", precedence="bind"}
        values: 256+0x10 0+0x10 256+0x30
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: []}
      - expr: *firing
        eval_time: 40m
        exp_samples: [{labels: '{alertname="MusterWritesBacklogged"}', value: 1}]

  - name: a bad profile is one alert, however many replicas see it
    interval: 1m
    input_series:
      - *leader
      - {series: 'muster_profile_ready{job="muster", instance="a", profile="p"}', values: 0+0x60}
      - {series: 'muster_profile_ready{job="muster", instance="b", profile="p"}', values: 0+0x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 11m
        exp_samples: [{labels: '{alertname="MusterProfileNotReady"}', value: 1}]

  - name: a gang stays partly bound
    interval: 1m
    input_series:
      - *leader
      - {series: 'muster_gangs_partly_bound{job="muster", instance="a"}', values: 1+0x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - expr: *firing
        eval_time: 16m
        exp_samples: [{labels: '{alertname="MusterGangPartlyBound"}', value: 1}]

  - name: a gang runs for 10 minutes, loses a member, and is whole again half an hour later
    interval: 1m
    input_series:
      - *leader
      - {series: 'muster_gangs_partly_bound{job="muster", instance="a"}', values: 0+0x9 1+0x29 0+0x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 24m, exp_samples: []}
      - expr: *firing
        eval_time: 26m
        exp_samples: [{labels: '{alertname="MusterGangPartlyBound"}', value: 1}]
      - {expr: *firing, eval_time: 41m, exp_samples: []}

  - name: a wait times out every minute
    interval: 1m
    input_series:
      - *leader
      - {series: 'muster_permit_timeouts_total{job="muster", instance="a", profile="p"}', values: 0+1x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="MusterPermitTimeouts"}', value: 1}]

  - name: a gang's wait passes six hours
    interval: 1m
    input_series:
      - *leader
      - {series: 'muster_gang_longest_wait_seconds{job="muster", instance="a"}', values: 21000+60x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="MusterGangWaitingLong"}', value: 1}]

  - name: one guarantee stays unmet, one is met after 20 minutes, and one is unmet only on the standby
    interval: 1m
    input_series:
      - *leader
      - {series: 'muster_queue_guarantee_unmet{job="muster", instance="a", queue="vision"}', values: 1+0x60}
      - {series: 'muster_queue_guarantee_unmet{job="muster", instance="a", queue="speech"}', values: 1+0x20 0+0x40}
      - {series: 'muster_queue_guarantee_unmet{job="muster", instance="b", queue="speech"}', values: 1+0x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 29m, exp_samples: []}
      - expr: *firing
        eval_time: 31m
        exp_samples: [{labels: '{alertname="MusterGuaranteeUnmet"}', value: 1}]

  - name: an edit to a queue is refused
    interval: 1m
    input_series:
      - *leader
      - {series: 'muster_queue_ready{job="muster", instance="a", queue="vision"}', values: 0+0x60}
      - {series: 'muster_queue_ready{job="muster", instance="a", queue="speech"}', values: 1+0x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 11m
        exp_samples: [{labels: '{alertname="MusterQueueNotReady"}', value: 1}]
