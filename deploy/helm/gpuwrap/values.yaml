# No image is published: build deploy/Containerfile, push it to your registry, and name it here.
image:
  repository: registry.example.com/gpuwrap
  tag: "" # by default the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Which nodes. With Node Feature Discovery: feature.node.kubernetes.io/pci-10de.present: "true"
nodeSelector: {}
affinity: {}
tolerations:
  - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  - {key: amd.com/gpu, operator: Exists, effect: NoSchedule}
priorityClassName: ""
podLabels: {}
podAnnotations: {}

# How the agent and the labeller reach the driver. Neither takes a GPU from the scheduler.
driver:
  runtimeClassName: "" # "nvidia", unless that runtime is the nodes' default
  # Lets them see MIG slices, for which NVIDIA's runtime demands CAP_SYS_ADMIN.
  mig: false
  # For nodes without NVIDIA's runtime: the folder that holds libnvidia-ml.so.1. The containers then run privileged, to open the devices.
  hostLibraryPath: ""

# The store on each node.
store:
  hostPath: /var/lib/gpuwrap
  # Makes it writable like /tmp, so that wrapped pods can record there as any user. Each user's runs are private.
  openToPods: true
  # With openToPods, the id of the group that may read every user's runs. The agent is in it; no job should be.
  readerGroup: 9400

agent:
  enabled: true
  export: true # false: record only, beside an existing dcgm-exporter
  record: true # false: export only
  port: 9400
  interval: 1s
  recordedPodLabels: [] # keys of the pod labels to keep with each run, such as team
  kubeletRoot: /var/lib/kubelet
  extraArgs: []
  extraEnv: [] # such as OTEL_EXPORTER_OTLP_ENDPOINT, to send the metrics by OTLP
  resources:
    requests: {cpu: 100m, memory: 64Mi} # on a busy node it gets no more CPU than this, and too little leaves gaps
    limits: {memory: 1Gi}

# A sidecar that uploads the node's store.
push:
  url: "" # s3://BUCKET/PREFIX, https://HOST/PATH or kafka://HOST:PORT/PREFIX; empty for no sidecar
  every: "" # how often running jobs' data is sent; by default 5m, or 10s for Kafka
  deleteAfter: "" # 7d, 12h, 90min or 0: the age at which uploaded files leave the node; empty for never. Not for Kafka
  # A Secret of yours whose keys become variables: AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION and AWS_ENDPOINT_URL, or GPUWRAP_PUSH_TOKEN,
  # or GPUWRAP_KAFKA_USERNAME and GPUWRAP_KAFKA_PASSWORD.
  secretName: ""
  # A Secret of yours whose keys become files in /etc/gpuwrap-push, for variables such as GPUWRAP_KAFKA_CA_FILE to name.
  filesSecretName: ""
  extraArgs: []
  extraEnv: []
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 512Mi}
terminationGracePeriodSeconds: 60 # for the last upload

serviceAccount:
  annotations: {}

# GPU Feature Discovery's labels, as a file for Node Feature Discovery.
labeller:
  enabled: false
  kind: DaemonSet # or Job, which runs once on each of nodes
  nodes: []
  sleepInterval: 60s
  migStrategy: "" # the device plugin's: none, single or mixed. The last two need driver.mig
  # A ConfigMap in this namespace with the device plugin's configuration, which alone says that GPUs are shared.
  pluginConfig: {configMap: "", key: config.yaml}
  featuresDir: /etc/kubernetes/node-feature-discovery/features.d
  fileName: gpuwrap
  extraArgs: []
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 128Mi}

# For the Prometheus Operator.
serviceMonitor:
  enabled: false
  labels: {} # what your Prometheus selects by, such as release: kube-prometheus-stack
  interval: 15s
  # The Operator labels each series with the agent's own pod, and renames the GPU's pod to exported_pod. This prevents that.
  # Set it to [] for dashboards that expect exported_pod; the chart's rules and dashboard do not.
  relabelings:
    - {action: labeldrop, regex: namespace|pod|container}
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

# A ConfigMap with prometheus-adapter's configuration, which makes the per-pod series available to autoscalers.
adapterRule:
  enabled: false
  namespace: "" # the adapter's, if it is not this release's
  window: 1m # the readings are averaged over this; keep it above twice the scrape interval
