# Scales a server on its GPUs' utilization. It needs Prometheus, and prometheus-adapter with the chart's adapterRule.
# The pods are not wrapped: the agent measures them.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: inference
spec:
  selector:
    matchLabels: {app: inference}
  template:
    metadata:
      labels: {app: inference}
    spec:
      containers:
        - name: server
          image: registry.example.com/inference:1
          resources:
            limits: {nvidia.com/gpu: 1}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: inference
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: inference}
  minReplicas: 1
  maxReplicas: 3
  metrics:
    - type: Pods
      pods:
        # A MIG slice has no utilization: use DCGM_FI_PROF_GR_ENGINE_ACTIVE, with a target such as 600m.
        metric: {name: DCGM_FI_DEV_GPU_UTIL}
        target: {type: AverageValue, averageValue: "60"}
