-- One thing that fleet groups by, from a part p and its run r. Package report has the same for compare.
{{if eq .Name "node"}}p.node
{{- else if eq .Name "card"}}p.name
{{- else if eq .Name "label"}}r.labels[{{literal .Label}}]
{{- else if eq .Name "array"}}r.array_job_id
{{- else if eq .Name "element"}}r.array_task_id
{{- else if eq .Name "name" -}}
nullif(coalesce(r.run_name, r.job_name, regexp_extract(rtrim(r.command[1], '/'), '[^/]*$')), '')
{{- else}}nullif(r."{{.Name}}", '')
{{- end}}
