# Everything on, and quick.
agent: {interval: 500ms, recordedPodLabels: [team]}
push: {url: s3://runs/cluster, every: 5s, secretName: bucket}
labeller: {enabled: true}
serviceMonitor: {enabled: true, interval: 1s}
prometheusRule: {enabled: true}
dashboard: {enabled: true}
adapterRule: {enabled: true, window: 5s}
