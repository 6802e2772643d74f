# A master and a worker that become one run. The operator sets RANK and WORLD_SIZE; indexed-job.yaml explains the rest.
# These pods have no label with their owner's UID, so the run is known by its namespace and name.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: train
spec:
  pytorchReplicaSpecs:
    Master: &replica
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          initContainers:
            - name: copy-gpuwrap
              image: registry.example.com/gpuwrap:0.1.0
              command: [cp, /usr/local/bin/gpuwrap, /gpuwrap/]
              volumeMounts:
                - {name: gpuwrap, mountPath: /gpuwrap}
          containers:
            - name: pytorch
              image: registry.example.com/train:1
              command: [/gpuwrap/gpuwrap, --, python, train.py]
              resources:
                limits: {nvidia.com/gpu: 1}
              env:
                - {name: GPUWRAP_DIR, value: /var/lib/gpuwrap}
                - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
                - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
                - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
                - {name: JOB_NAME, valueFrom: {fieldRef: {fieldPath: "metadata.labels['training.kubeflow.org/job-name']"}}}
              volumeMounts:
                - {name: gpuwrap, mountPath: /gpuwrap, readOnly: true}
                - {name: store, mountPath: /var/lib/gpuwrap}
          volumes:
            - {name: gpuwrap, emptyDir: {}}
            - {name: store, hostPath: {path: /var/lib/gpuwrap, type: Directory}}
    Worker: *replica
