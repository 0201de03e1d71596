# Set the image below and the brokers in streamclf.toml, then:
#
#   kubectl create secret generic streamclf --from-literal=token="$(openssl rand -hex 32)"
#   kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml
images:
  - name: streamclf
    newName: registry.example.com/streamclf
    newTag: 0.1.0
configMapGenerator:
  - name: streamclf
    files:
      - streamclf.toml
