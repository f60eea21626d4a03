# The server runs beside Ray's head, with the volume; each worker holds one shard.
# Needs the KubeRay operator, an image built with `--build-arg EXTRAS=ray`, and two secrets:
#   kubectl create secret generic shortlist --from-file=tokens.toml --from-file=tls.crt --from-file=tls.key
#   kubectl create secret generic shortlist-ray --from-literal=token=$(openssl rand -hex 32)
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: shortlist
spec:
  headGroupSpec:
    rayStartParams:
      num-cpus: "0"
      include-dashboard: "false"
      disable-usage-stats: "true"
    template:
      metadata:
        labels: {shortlist/role: server}
      spec:
        enableServiceLinks: false
        securityContext: &user {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch}
        containers:
          - name: ray-head
            image: &image shortlist:ray
            env:
              - &auth {name: RAY_AUTH_MODE, value: token}
              - &token {name: RAY_AUTH_TOKEN, valueFrom: {secretKeyRef: {name: shortlist-ray, key: token}}}
              - &quiet {name: RAY_USAGE_STATS_ENABLED, value: "0"}
            resources:
              limits: {cpu: "1", memory: 4Gi}
            # KubeRay's own probes call the dashboard's agent, which this image lacks.
            readinessProbe: &head {tcpSocket: {port: 6379}}
            livenessProbe: {<<: *head, initialDelaySeconds: 60}
            volumeMounts:
              - {name: tmp, mountPath: /tmp}
              # Without this file the head asks the clouds' metadata addresses where it is running.
              - {name: no-probes, mountPath: /home/shortlist/ray_bootstrap_config.yaml, subPath: empty.yaml}
          - name: shortlist
            image: *image
            env:
              - *auth
              - *token
              - *quiet
              - {name: SHORTLIST_RAY, value: "127.0.0.1:6379"}
              - {name: SHORTLIST_RAY_SHARDS, value: "8"}
              - {name: SHORTLIST_RAY_CPUS, value: "16"}
              - {name: SHORTLIST_RAY_WAIT_SECONDS, value: "600"}
              - {name: SHORTLIST_TOKENS_FILE, value: /secrets/tokens.toml}
              - {name: SHORTLIST_TLS_CERT, value: /secrets/tls.crt}
              - {name: SHORTLIST_TLS_KEY, value: /secrets/tls.key}
            readinessProbe:
              httpGet: {path: /healthz, port: 9090, scheme: HTTPS}
            resources:
              limits: {cpu: "8", memory: 32Gi}
            volumeMounts:
              # A Ray program reaches its node through sockets there.
              - {name: tmp, mountPath: /tmp}
              - {name: data, mountPath: /data}
              - {name: secrets, mountPath: /secrets, readOnly: true}
        volumes:
          - {name: tmp, emptyDir: {}}
          - {name: no-probes, configMap: {name: shortlist-ray}}
          - {name: data, persistentVolumeClaim: {claimName: shortlist-data}}
          - {name: secrets, secret: {secretName: shortlist, defaultMode: 0440}}
  workerGroupSpecs:
    - groupName: shards
      replicas: 8
      minReplicas: 8
      maxReplicas: 8
      rayStartParams: {node-manager-port: "6380"}
      template:
        spec:
          enableServiceLinks: false
          securityContext: *user
          containers:
            - name: ray-worker
              image: *image
              env: [*auth, *token, *quiet]
              readinessProbe: &worker {tcpSocket: {port: 6380}}
              livenessProbe: {<<: *worker, initialDelaySeconds: 60}
              # For a GPU, use the image's gpu target and add nvidia.com/gpu: 1.
              resources:
                limits: {cpu: "16", memory: 32Gi, ephemeral-storage: 50Gi}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: shortlist-ray
data:
  empty.yaml: "{}"
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: shortlist-data
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 500Gi
---
apiVersion: v1
kind: Service
metadata:
  name: shortlist
spec:
  selector: {shortlist/role: server}
  ports:
    - {name: grpc, port: 50051}
    - {name: metrics, port: 9090}
