{{- $audit := include "elbowroom.audit" . | fromYaml -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "elbowroom.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      app.kubernetes.io/name: elbowroom
  template:
    metadata:
      labels:
        app.kubernetes.io/name: elbowroom
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: elbowroom
      # A Service named elbowroom would otherwise add variables with our prefix.
      enableServiceLinks: false
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      # Soft, so that it rolls on a single node too.
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: elbowroom
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: elbowroom
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            {{- if .Values.tls.existingSecret }}
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            {{- else }}
            - --tls-secret={{ .Release.Namespace }}/elbowroom-tls
            {{- end }}
          env:
            - name: ELBOWROOM_MODE
              value: {{ .Values.mode | quote }}
            - name: ELBOWROOM_SPREAD
              value: {{ .Values.spread | quote }}
            - name: ELBOWROOM_SPREAD_KEYS
              value: {{ join "," .Values.spreadKeys | quote }}
            - name: ELBOWROOM_ELASTIC
              value: {{ .Values.elastic | quote }}
            - name: ELBOWROOM_AUTOSCALER_NAMESPACES
              value: {{ join "," (.Values.autoscalerNamespaces | default (list "kube-system")) | quote }}
            - name: ELBOWROOM_AUDIT
              value: {{ ternary "on" "off" $audit.enabled | quote }}
            {{- if or $audit.enabled (.Values.keepSpread).enabled }}
            - name: ELBOWROOM_AUDIT_EXCLUDED_NAMESPACES
              value: {{ append .Values.excludedNamespaces .Release.Namespace | uniq | join "," | quote }}
            - name: ELBOWROOM_AUDIT_STATE_NAMESPACE
              value: {{ .Release.Namespace | quote }}
            {{- end }}
            {{- if $audit.enabled }}
            - name: ELBOWROOM_AUDIT_OUTPUTS
              value: {{ join "," $audit.outputs | quote }}
            - name: ELBOWROOM_AUDIT_SETTLE_SECONDS
              value: {{ $audit.settleSeconds | quote }}
            - name: ELBOWROOM_AUDIT_CPU_PERCENT
              value: {{ $audit.cpuPercent | quote }}
            {{- end }}
            {{- if (.Values.keepSpread).enabled }}
            - name: ELBOWROOM_KEEP_SPREAD
              value: "on"
            - name: ELBOWROOM_KEEP_SPREAD_WRITES_PER_SECOND
              value: {{ .Values.keepSpread.writesPerSecond | default 100 | quote }}
            {{- end }}
            - name: ELBOWROOM_LOG_LEVEL
              value: {{ .Values.logLevel | quote }}
          ports:
            - name: https
              containerPort: 8443
            - name: admin
              containerPort: 8080
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      {{- with .Values.tls.existingSecret }}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: {{ . | quote }}
      {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "elbowroom.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  selector:
    app.kubernetes.io/name: elbowroom
  ports:
    - {name: https, port: 443, targetPort: https}
    - {name: admin, port: 8080, targetPort: admin}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "elbowroom.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  maxUnavailable: {{ (.Values.disruptionBudget).maxUnavailable | default "100%" }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: elbowroom
