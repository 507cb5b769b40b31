# The pods' identity. On EKS, associate it with a role by Pod Identity, or annotate it with
# eks.amazonaws.com/role-arn. Either way the server renews the role's keys by itself.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tenfold
