# muster's part. A reservation begins after a minute and lasts two hours at most,
# so Kueue's waitForPodsReady.timeout must be longer than 2h1m.
apiVersion: scheduling.muster.dev/v1alpha1
kind: SchedulingProfile
metadata:
  name: admitted
spec:
  pluginConfig:
    - name: Coscheduling
      args:
        reserveAfterSeconds: 60
        maxReservationSeconds: 7200
