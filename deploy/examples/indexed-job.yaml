# Two pods that become one run, with ranks 0 and 1. The training image needs glibc, and nothing of gpuwrap's.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed # sets JOB_COMPLETION_INDEX, which is the rank
  completions: 2
  parallelism: 2
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      securityContext: {runAsUser: 1000, runAsNonRoot: true}
      initContainers:
        - name: copy-gpuwrap
          image: registry.example.com/gpuwrap:0.1.0
          command: [cp, /usr/local/bin/gpuwrap, /gpuwrap/]
          volumeMounts:
            - {name: gpuwrap, mountPath: /gpuwrap}
      containers:
        - name: train
          image: registry.example.com/train:1
          command: [/gpuwrap/gpuwrap, --, python, train.py]
          resources:
            limits: {nvidia.com/gpu: 2}
          env:
            - {name: GPUWRAP_DIR, value: /var/lib/gpuwrap}
            - {name: GPUWRAP_WORLD_SIZE, value: "2"} # lets the report tell if a rank is missing
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: JOB_NAME, valueFrom: {fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"}}}
            - {name: JOB_UID, valueFrom: {fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/controller-uid']"}}}
          volumeMounts:
            - {name: gpuwrap, mountPath: /gpuwrap, readOnly: true}
            - {name: store, mountPath: /var/lib/gpuwrap}
      volumes:
        - {name: gpuwrap, emptyDir: {}}
        # The node's store, which the chart makes and uploads. A ReadWriteMany claim does as well.
        - {name: store, hostPath: {path: /var/lib/gpuwrap, type: Directory}}
