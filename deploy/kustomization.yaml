# kubectl apply -k deploy/
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubeallot
resources:
  - namespace.yaml
  - rbac.yaml
  - deployment.yaml
  - service.yaml
labels:
  - pairs: {app.kubernetes.io/name: kubeallot-watch}
# No image is published. Build deploy/Containerfile, push the image, and put its name here as newName.
images:
  - name: kubeallot
    newName: localhost/kubeallot
    newTag: latest
