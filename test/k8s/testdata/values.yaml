# Everything on, and quick. The requests keep the agent going while a dozen pods start on two busy cores.
agent: {interval: 500ms, recordedPodLabels: [team], resources: {requests: {cpu: 600m}}}
push: {url: s3://runs/cluster, every: 5s, secretName: bucket, resources: {requests: {cpu: 100m}}}
labeller: {enabled: true}
serviceMonitor: {enabled: true, interval: 1s}
prometheusRule: {enabled: true}
dashboard: {enabled: true}
adapterRule: {enabled: true, window: 5s}
