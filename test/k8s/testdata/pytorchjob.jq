# The pods that Kubeflow's training operator makes of a PyTorchJob with one replica of each type.
. as $job | ["Master", "Worker"] | to_entries[] | .key as $rank | (.value | ascii_downcase) as $type
| $job.spec.pytorchReplicaSpecs[.value] as $replica
| {
    apiVersion: "v1", kind: "Pod",
    metadata: {
      name: "\($job.metadata.name)-\($type)-0",
      labels: {"training.kubeflow.org/job-name": $job.metadata.name, "training.kubeflow.org/replica-type": $type, "training.kubeflow.org/replica-index": "0"},
      ownerReferences: [$job | {apiVersion, kind, name: .metadata.name, uid: .metadata.uid, controller: true}]
    },
    spec: ($replica.template.spec | .restartPolicy = $replica.restartPolicy | .containers[0].env += (
      {RANK: "\($rank)", WORLD_SIZE: "2", MASTER_ADDR: "\($job.metadata.name)-master-0", MASTER_PORT: "23456"} | to_entries | map({name: .key, value})))
  }
