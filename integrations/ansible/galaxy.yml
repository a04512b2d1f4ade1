namespace: rdmactl
name: rdma
version: 0.2.0
readme: README.md
description: Apply and check the RDMA configuration of Linux hosts with rdmactl
authors: [The rdmactl maintainers]
license: [MIT, Apache-2.0]
tags: [linux, networking, rdma, infiniband, roce]
repository: https://example.org/rdmactl
build_ignore: ["*/__pycache__"]
