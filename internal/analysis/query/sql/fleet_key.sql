-- What fleet groups by, from a part p and its run r. Package report has the same for compare.
{{if eq .By "node"}}p.node
{{- else if eq .By "card"}}p.name
{{- else if eq .By "label"}}r.labels[{{literal .Label}}]
{{- else if eq .By "array"}}r.array_job_id
{{- else if eq .By "element"}}r.array_task_id
{{- else if eq .By "name" -}}
nullif(coalesce(r.run_name, r.job_name, regexp_extract(rtrim(r.command[1], '/'), '[^/]*$')), '')
{{- else}}nullif(r."{{.By}}", '')
{{- end}}
