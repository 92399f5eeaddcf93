{{- if .Values.replication.enabled -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "podtape.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "podtape.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "podtape.selector" . | nindent 6 }}
{{- end }}
