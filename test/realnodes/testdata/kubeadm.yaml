# What the test adds to the guide's cluster.yaml. It may set no field that the guide sets.
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
nodeRegistration: {imagePullPolicy: Never}
patches: {directory: /etc/kubeadm-patches}
skipPhases: [addon/coredns]
timeouts: {controlPlaneComponentHealthCheck: 2m}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: KUBERNETES_VERSION
imageRepository: images.test
# These keys take far less time to make than RSA's.
encryptionAlgorithm: ECDSA-P256
etcd:
  local: {imageTag: ETCD_VERSION}
controllerManager:
  extraArgs:
    # /usr is read-only.
    - {name: flex-volume-plugin-dir, value: /var/lib/volume-plugins}
    - {name: node-monitor-grace-period, value: 25s}
    - {name: node-monitor-period, value: 1s}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
volumePluginDir: /var/lib/volume-plugins
# A lower score needs CAP_SYS_RESOURCE.
oomScoreAdj: 0
# The machine's swap, memory and disks are not the host's to judge.
failSwapOn: false
evictionHard: {memory.available: "0%", nodefs.available: "0%", imagefs.available: "0%"}
imageGCHighThresholdPercent: 100
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
# With these, kube-proxy changes none of the kernel's settings.
conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
iptables: {localhostNodePorts: false}
oomScoreAdj: 0
