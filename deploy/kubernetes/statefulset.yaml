apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: shortlist
spec:
  # One server holds a data folder.
  replicas: 1
  serviceName: shortlist
  template:
    spec:
      # Or Kubernetes would set SHORTLIST_PORT to the Service's URL.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: shortlist
          image: shortlist
          env:
            - name: SHORTLIST_TOKENS_FILE
              value: /secrets/tokens.toml
            - name: SHORTLIST_TLS_CERT
              value: /secrets/tls.crt
            - name: SHORTLIST_TLS_KEY
              value: /secrets/tls.key
          ports:
            - name: grpc
              containerPort: 50051
            - name: metrics
              containerPort: 9090
          # Kubernetes' own gRPC probe cannot speak TLS.
          startupProbe:
            httpGet: {path: /healthz, port: metrics, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /healthz, port: metrics, scheme: HTTPS}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics, scheme: HTTPS}
            timeoutSeconds: 10
            failureThreshold: 6
          # The limit also holds the cached pages of the segments: add the pools' size to 2Gi.
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {cpu: "4", memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: secrets
          secret:
            secretName: shortlist
            defaultMode: 0440
        - name: tmp
          emptyDir: {}
  # Block storage: SQLite's log is not safe on a network file system.
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 50Gi
