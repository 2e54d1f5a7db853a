{{- $hotspots := .Values.hotspots.enabled }}
{{- $store := and $hotspots .Values.hotspots.store }}
{{- $workloads := or $hotspots .Values.cgroups.enabled }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  selector:
    matchLabels: { {{- include "selector" . -}} }
  updateStrategy:
    rollingUpdate: {maxUnavailable: {{ .Values.maxUnavailable }}}
  template:
    metadata:
      labels: { {{- include "selector" . -}} }
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "10586"}
    spec:
      automountServiceAccountToken: false
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      {{- if $hotspots }}
      hostPID: true
      {{- end }}
      containers:
        - name: pmu-exporter
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) }}
          args:
            - --granularity={{ .Values.granularity }}
            {{- if .Values.cgroups.enabled }}
            - --collector.cgroups
            {{- end }}
            {{- if $hotspots }}
            - --collector.hotspots
            {{- end }}
            {{- if $store }}
            - --hotspots.store=/var/lib/pmu_exporter/profiles
            {{- end }}
            {{- if .Values.webConfigSecret }}
            - --web.config.file=/etc/pmu_exporter/web.yml
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports: [{name: metrics, containerPort: 10586}]
          securityContext:
            # Runtimes give added capabilities to no other user.
            runAsUser: 0
            capabilities:
              drop: [ALL]
              add:
                - PERFMON
                {{- if .Values.sysAdmin }}
                - SYS_ADMIN
                {{- end }}
                {{- if $hotspots }}
                # To find other users' mappings, read their programs and name kernel addresses.
                - SYS_PTRACE
                - DAC_READ_SEARCH
                - CHECKPOINT_RESTORE
                - SYSLOG
                # To run the symbol helper as nobody, and to stop it.
                - SETUID
                - SETGID
                - KILL
                {{- end }}
            {{- if not .Values.sysAdmin }}
            # Kubernetes takes it to be true with SYS_ADMIN.
            allowPrivilegeEscalation: false
            {{- end }}
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            {{- if $hotspots }}
            # A runtime's default profile keeps a container from inspecting the host's processes.
            appArmorProfile: {type: Unconfined}
            {{- end }}
          readinessProbe:
            {{ include "probe" (dict "Values" .Values "path" "/-/ready") }}
            timeoutSeconds: 5
          livenessProbe:
            {{ include "probe" (dict "Values" .Values "path" "/-/healthy") }}
            timeoutSeconds: 5
            failureThreshold: 6
          {{- with .Values.resources }}
          resources: {{ toJson . }}
          {{- else }}
          resources:
            requests: {{ include "requests" . }}
          {{- end }}
          {{- if or $workloads .Values.webConfigSecret }}
          volumeMounts:
            {{- if $workloads }}
            # A pod sees only its own cgroup. The links give the pods' names, and lead nowhere here.
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
            - {name: names, mountPath: /var/log/containers, readOnly: true}
            {{- end }}
            {{- if $store }}
            - {name: store, mountPath: /var/lib/pmu_exporter}
            {{- end }}
            {{- if .Values.webConfigSecret }}
            - {name: web-config, mountPath: /etc/pmu_exporter, readOnly: true}
            {{- end }}
      volumes:
        {{- if $workloads }}
        - {name: cgroups, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        - {name: names, hostPath: {path: /var/log/containers, type: DirectoryOrCreate}}
        {{- end }}
        {{- with $store }}
        - {name: store, hostPath: {path: {{ quote . }}, type: DirectoryOrCreate}}
        {{- end }}
        {{- with .Values.webConfigSecret }}
        - {name: web-config, secret: {secretName: {{ quote . }}, defaultMode: 256}}
        {{- end }}
          {{- end }}
