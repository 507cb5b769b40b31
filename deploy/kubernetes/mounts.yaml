# What callers may read. For buckets alone, take out the volume `data` and its mount.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tenfold
spec:
  template:
    spec:
      serviceAccountName: tenfold
      containers:
        - name: tenfold
          env:
            # Add a bucket after a comma: era5=s3://BUCKET/PREFIX#region=eu-west-1
            - { name: TENFOLD_MOUNT, value: "data=/data" }
            - { name: AWS_CONFIG_FILE, value: /aws/config }
            - { name: AWS_SHARED_CREDENTIALS_FILE, value: /aws/credentials }
          volumeMounts:
            - { name: data, mountPath: /data, readOnly: true }
            - { name: aws, mountPath: /aws, readOnly: true }
      volumes:
        - name: data
          persistentVolumeClaim: { claimName: tenfold-data, readOnly: true }
        # Profiles, for mounts that name one with #profile=NAME.
        - name: aws
          secret: { secretName: tenfold-aws, optional: true, defaultMode: 0440 }
