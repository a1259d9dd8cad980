usage:
  software-stack-deployment:
    conda: true
