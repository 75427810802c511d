# A scan on CPU workers, which grow from 1 to 32 pods. Set the two locations, and the images to your registry's.
#   kubectl apply -f deploy/secret.yaml -f deploy/rayjob-cpu.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: ganscan-cpu
spec:
  entrypoint: python /app/jobs/scan.py s3://crawl/list.parquet --out s3://scores/2027-01 --gpus 0
  shutdownAfterJobFinishes: true
  backoffLimit: 3  # a new attempt resumes where the last one stopped
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions:
      idleTimeoutSeconds: 60
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"  # the head only drives
      template:
        spec:
          containers:
            - name: head
              image: ganscan:cpu
              envFrom:
                - secretRef: {name: ganscan-store}
              resources:
                requests: {cpu: "2", memory: 6Gi, ephemeral-storage: 20Gi}
                limits: {cpu: "2", memory: 6Gi, ephemeral-storage: 20Gi}
    workerGroupSpecs:
      - groupName: cpu
        replicas: 1
        minReplicas: 1
        maxReplicas: 32
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: ganscan:cpu
                envFrom:
                  - secretRef: {name: ganscan-store}
                resources:
                  requests: {cpu: "8", memory: 16Gi}
                  limits: {cpu: "8", memory: 16Gi}
