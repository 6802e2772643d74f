# The Jobs that JobSet's controller makes of a JobSet with one replicated job.
. as $set | .spec.replicatedJobs[0] as $jobs | range($jobs.replicas) as $index
| {
    "jobset.sigs.k8s.io/jobset-name": $set.metadata.name,
    "jobset.sigs.k8s.io/jobset-uid": $set.metadata.uid,
    "jobset.sigs.k8s.io/replicatedjob-name": $jobs.name,
    "jobset.sigs.k8s.io/job-index": "\($index)",
    "jobset.sigs.k8s.io/job-global-index": "\($index)",
    "jobset.sigs.k8s.io/restart-attempt": "0"
  } as $labels
| {
    apiVersion: "batch/v1", kind: "Job",
    metadata: {
      name: "\($set.metadata.name)-\($jobs.name)-\($index)", labels: $labels,
      ownerReferences: [$set | {apiVersion, kind, name: .metadata.name, uid: .metadata.uid, controller: true}]
    },
    spec: ($jobs.template.spec | .template.metadata.labels += $labels)
  }
