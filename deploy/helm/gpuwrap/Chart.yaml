apiVersion: v2
name: gpuwrap
description: Records each GPU pod as a run, and serves dcgm-exporter's metrics, from every GPU node
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
keywords: [gpu, nvidia, prometheus, autoscaling]
