{{- $image := .Values.image }}
{{- $proxy := .Values.proxy }}
{{- if and $proxy.url $proxy.urlSecretRef }}
{{- fail "proxy.url and proxy.urlSecretRef exclude each other" }}
{{- end }}
{{- /* The schema's own complaint would print the password. */}}
{{- if not (regexMatch "^(https?://[^@\\s]+)?$" $proxy.url) }}
{{- fail "proxy.url must look like http://proxy.corp:3128; put one with a password in proxy.urlSecretRef" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "sandyard.metadata" (list .) | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "sandyard.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "sandyard.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: sandyard
      enableServiceLinks: false
      # The user's id comes from the image, so that a platform can assign another.
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: "{{ $image.repository }}:{{ $image.tag | default .Chart.AppVersion }}{{ with $image.digest }}@{{ . }}{{ end }}"
          imagePullPolicy: {{ $image.pullPolicy }}
          args:
            - run
            - --admin-listen={{ .Values.ipv6 | ternary "[::]" "0.0.0.0" }}:8080
            - --inventory-interval={{ .Values.inventoryInterval }}
            - --snapshot-timeout={{ .Values.snapshotTimeout }}
            - --log={{ .Values.log.level }}
            - --log-format={{ .Values.log.format }}
            {{- with .Values.caConfigMapRef }}
            - --ca-file=/etc/sandyard/ca/{{ .key }}
            {{- end }}
          env:
            - name: SANDYARD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            {{- if or $proxy.url $proxy.urlSecretRef }}
            - name: HTTPS_PROXY
              {{- with $proxy.urlSecretRef }}
              valueFrom:
                secretKeyRef:
                  {{- toYaml . | nindent 18 }}
              {{- else }}
              value: {{ quote $proxy.url }}
              {{- end }}
            - name: NO_PROXY
              value: {{ concat (list "$(KUBERNETES_SERVICE_HOST)" ".svc" ".cluster.local") $proxy.noProxy | join "," | quote }}
            {{- end }}
            {{- with .Values.tracing.endpoint }}
            - name: OTEL_EXPORTER_OTLP_ENDPOINT
              value: {{ quote . }}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: admin
              containerPort: 8080
          livenessProbe:
            httpGet:
              path: /healthz
              port: admin
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /readyz
              port: admin
            periodSeconds: 5
            timeoutSeconds: 5
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # So that `kubectl describe` shows why it would not start.
          terminationMessagePolicy: FallbackToLogsOnError
      {{- with .Values.caConfigMapRef }}
          volumeMounts:
            - name: ca
              mountPath: /etc/sandyard/ca
              readOnly: true
      volumes:
        - name: ca
          configMap:
            name: {{ quote .name }}
      {{- end }}
      {{- with $image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "sandyard.labels" . | nindent 14 }}
      {{- range $field, $value := pick .Values "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{- dict $field $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
