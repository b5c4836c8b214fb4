apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: {KubeletInUserNamespace: true}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
hairpinMode: none
failSwapOn: false
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: "0%"}
resolvConf: ""
volumePluginDir: /var/lib/kubelet/volume-plugins
# Nothing outside the node's private network can reach it.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
