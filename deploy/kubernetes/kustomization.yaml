# Put tokens.toml, tls.crt and tls.key in secrets/, which git ignores. Then:
#   kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - statefulset.yaml
  - service.yaml

labels:
  - pairs:
      app.kubernetes.io/name: shortlist
    includeSelectors: true

# Where you pushed the image.
images:
  - name: shortlist
    newName: shortlist
    newTag: 0.1.0

# Its name follows its contents, so a new token or certificate restarts the server.
secretGenerator:
  - name: shortlist
    files:
      - secrets/tokens.toml
      - secrets/tls.crt
      - secrets/tls.key
