# docs/guides/kubernetes.md has examples. A secret is always a reference: {name: A_SECRET, key: ITS_KEY}.

# standalone: one pod with a volume. cluster: a Deployment for each role, on your Kafka and PostgreSQL.
mode: standalone

fullnameOverride: ""

image:
  repository: spangauge # none is published: build and push your own
  tag: "" # by default, the chart's appVersion
  digest: "" # sha256:..., used instead of the tag
  pullPolicy: IfNotPresent
  pullSecrets: [] # names

# spangauge.yaml, as in docs/reference/configuration.md. Quote text that looks like a number or a boolean, such as "1.10".
config: {}

# Custom scorers and references, which appear beside spangauge.yaml.
files: {} # file name: content
existingConfigMaps: [] # names; each of their keys becomes a file

auth:
  sendToken: {} # without it, whatever reaches the OTLP ports can send
  readToken: {} # without it the chart makes one, unless config.allow_anonymous_reading is true
  adminToken: {} # without it, whoever can read can delete runs and accept incidents

tls:
  secretName: "" # holds tls.crt and tls.key, for the OTLP ports
  mutual: false # senders need a certificate from the authority in that Secret's ca.crt
  web: false # the web port uses TLS too

# Required in cluster mode. A standalone pod uses it instead of SQLite.
postgresql:
  url: "" # postgresql://user@host/database, with no password
  passwordSecret: {}
  urlSecret: {} # or the whole URL

secretEnv: {} # VARIABLE: {name: ..., key: ...}, for a judge's key, a notify URL or Kafka's password
env: {} # VARIABLE: value

standalone:
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 1Gi}
  persistence:
    size: 15Gi # keep it above config.retention.max_size (10GiB) plus config.inbox.max_size (1GiB)
    storageClass: "" # by default, the cluster's. SQLite needs a block device, not a network file system
    existingClaim: ""

receiver:
  replicas: 2
  resources:
    requests: {cpu: 500m, memory: 256Mi}
    limits: {memory: 1Gi}
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 6, cpuPercent: 80}
  disruptionBudget: {enabled: true, maxUnavailable: 1}

worker:
  replicas: 2 # more than the topic has partitions would assemble nothing
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 1Gi}
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 6, cpuPercent: 80}
  disruptionBudget: {enabled: true, maxUnavailable: 1}

monitor:
  replicas: 2 # one is active; all serve the pages
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 1Gi}
  disruptionBudget: {enabled: true, maxUnavailable: 1}

# In cluster mode, a hook runs `spangauge migrate` before each install and upgrade.
migration:
  enabled: true # false: run that command yourself
  timeoutSeconds: 280 # for longer, also raise helm's --timeout
  podAnnotations: {}
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 512Mi}

# For every pod, including the hook's.
pod:
  labels: {}
  annotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  volumes: [] # such as a Secret with the authority of Kafka or PostgreSQL
  volumeMounts: []
  securityContext: # on OpenShift, set the three ids to null
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    fsGroup: 10001
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}

serviceAccount:
  existing: "" # by default, the chart makes one. spangauge never calls the Kubernetes API
  annotations: {}

# The Service of the OTLP ports.
service:
  type: ClusterIP
  annotations: {}

ingress:
  web: # the pages and the API
    enabled: false
    host: ""
    className: ""
    tlsSecretName: ""
    annotations: {}
  otlp: # OTLP over HTTP
    enabled: false
    host: ""
    className: ""
    tlsSecretName: ""
    annotations: {}

# The first three are lists of NetworkPolicy peers. An empty one admits nobody.
networkPolicy:
  enabled: false
  senders: [] # to the OTLP ports
  readers: [] # to the pages and the API
  scrapers: [] # to the web port of every pod
  egress: [] # NetworkPolicy egress rules, to which the chart adds DNS. Empty: no limit

# These two need the Prometheus Operator. `labels` are those that your Prometheus selects by.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 15s
  tlsConfig: {} # with tls.web: serverName, and ca for an authority of your own
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for each dashboard, for Grafana's sidecar. The charts of the whole fleet need the rules too.
dashboards:
  enabled: false
  namespace: "" # by default, the release's
  labels: {grafana_dashboard: "1"}
  annotations: {}
