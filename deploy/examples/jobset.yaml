# A JobSet of two Jobs with one pod each, which become one run. indexed-job.yaml explains the rest.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train
spec:
  replicatedJobs:
    - name: workers
      replicas: 2
      template:
        spec:
          completionMode: Indexed
          completions: 1
          parallelism: 1
          backoffLimit: 0
          template:
            spec:
              restartPolicy: Never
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
                    limits: {nvidia.com/gpu: 1}
                  env:
                    - {name: GPUWRAP_DIR, value: /var/lib/gpuwrap}
                    - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
                    - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
                    - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
                    - {name: JOB_NAME, valueFrom: {fieldRef: {fieldPath: "metadata.labels['jobset.sigs.k8s.io/jobset-name']"}}}
                    - {name: JOB_UID, valueFrom: {fieldRef: {fieldPath: "metadata.labels['jobset.sigs.k8s.io/jobset-uid']"}}}
                    - {name: JOB_GLOBAL_INDEX, valueFrom: {fieldRef: {fieldPath: "metadata.labels['jobset.sigs.k8s.io/job-global-index']"}}}
                  volumeMounts:
                    - {name: gpuwrap, mountPath: /gpuwrap, readOnly: true}
                    - {name: store, mountPath: /var/lib/gpuwrap}
              volumes:
                - {name: gpuwrap, emptyDir: {}}
                - {name: store, hostPath: {path: /var/lib/gpuwrap, type: Directory}}
