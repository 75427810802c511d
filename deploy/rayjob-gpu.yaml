# A scan on CPU workers that feed replicas on a GPU. Set the two locations, and the images to your registry's.
#   kubectl apply -f deploy/secret.yaml -f deploy/rayjob-gpu.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: ganscan-gpu
spec:
  entrypoint: python /app/jobs/scan.py s3://crawl/list.parquet --out s3://scores/2027-01 --gpus 1 --replicas-per-gpu 4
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
        maxReplicas: 4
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
      - groupName: gpu
        replicas: 1  # GPUs are counted when the job starts, so this group does not scale from 0
        minReplicas: 1
        maxReplicas: 1
        rayStartParams:
          num-cpus: "0"  # its cores serve the replicas
        template:
          spec:
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: ganscan:cuda
                envFrom:
                  - secretRef: {name: ganscan-store}
                resources:
                  requests: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
                  limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
