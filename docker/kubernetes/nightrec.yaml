# What nightrec's pods need beside Airflow's own chart. Change the namespace `airflow` and the service
# accounts at the end to those that run your tasks, then: kubectl apply -f nightrec.yaml
# The secret is made apart, so that no password is in a file:
#   kubectl -n nightrec create secret generic nightrec --from-env-file=secrets.env
apiVersion: v1
kind: Namespace
metadata:
  name: nightrec
  labels: {pod-security.kubernetes.io/enforce: baseline}
---
# The pods run as this account. Bind a cloud role to it, such as by eks.amazonaws.com/role-arn.
apiVersion: v1
kind: ServiceAccount
metadata: {name: nightrec, namespace: nightrec}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: run-pods, namespace: nightrec}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, get, list, watch, patch, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: run-pods, namespace: nightrec}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: run-pods}
subjects:
  - {kind: ServiceAccount, name: airflow-worker, namespace: airflow}
  - {kind: ServiceAccount, name: airflow-scheduler, namespace: airflow}
