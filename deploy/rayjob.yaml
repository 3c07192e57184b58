# Labels and then trains on Kubernetes, with KubeRay 1.5.1 or later: kubectl apply -f deploy/rayjob.yaml
# Set the image, the bucket and the sizes. The secret `pseudotrack-storage` holds the AWS_* variables.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: pseudotrack
spec:
  # Put `label VIDEOS` or `train DATASET` in place of `run VIDEOS` to do one half.
  entrypoint: >-
    pseudotrack run s3://BUCKET/videos.parquet --out s3://BUCKET/run
    --config full --set cluster.gpus_per_actor=1 --set student.device=cuda --set student.workers=8
  backoffLimit: 5  # a new attempt resumes the last one
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}  # Ray will not start without a token; KubeRay makes one
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"  # the head only drives
      template:
        spec:
          containers:
            - name: ray-head
              image: REGISTRY/pseudotrack
              envFrom: [{secretRef: {name: pseudotrack-storage}}]
              resources:
                limits: {cpu: "4", memory: 32Gi}
    workerGroupSpecs:
      - groupName: teachers
        replicas: 8
        minReplicas: 8
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray-worker
                image: REGISTRY/pseudotrack
                envFrom: [{secretRef: {name: pseudotrack-storage}}]
                resources:
                  limits: {cpu: "8", memory: 48Gi, nvidia.com/gpu: "1"}
      - groupName: decoders
        replicas: 2
        minReplicas: 0
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray-worker
                image: REGISTRY/pseudotrack
                envFrom: [{secretRef: {name: pseudotrack-storage}}]
                resources:
                  limits: {cpu: "16", memory: 32Gi}
