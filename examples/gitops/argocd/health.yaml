# Merge into Argo CD's settings: kubectl -n argocd patch configmap argocd-cm --patch-file health.yaml
data:
  resource.customizations.health.scheduling.muster.dev_SchedulingProfile: |
    local status = obj.status or {}
    if status.observedGeneration == obj.metadata.generation then
      for _, condition in ipairs(status.conditions or {}) do
        if condition.type == "Ready" then
          return {status = condition.status == "True" and "Healthy" or "Degraded", message = condition.message}
        end
      end
    end
    return {status = "Progressing", message = "Waiting for muster to read this generation"}
  # Promises that exceed the cluster, as after a node has failed, are no fault of the sync, so they are only shown.
  resource.customizations.health.scheduling.muster.dev_TeamQueue: |
    local status = obj.status or {}
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local ready, fit = conditions.Ready, conditions.GuaranteesFit
    if status.observedGeneration ~= obj.metadata.generation or ready == nil then
      return {status = "Progressing", message = "Waiting for muster to read this generation"}
    end
    if ready.status ~= "True" then
      return {status = "Degraded", message = ready.message}
    end
    return {status = "Healthy", message = (fit ~= nil and fit.status == "False") and fit.message or ready.message}
  # A gang that waits for room is no fault of the sync, so it only shows why.
  resource.customizations.health.scheduling.muster.dev_PodGroup: |
    for _, condition in ipairs((obj.status or {}).conditions or {}) do
      if condition.type == "Scheduled" then
        return {status = "Healthy", message = condition.message}
      end
    end
    return {status = "Healthy"}
