# Where rdma-core 44's provider for rdma_rxe adds to the kernel's deviations.
version: 1
waivers:
  - case: sqd/*/holds-requests
    expect: fail
    reason: >-
      Requests posted in SQD wait for the next post after the move back to RTS.
      rxe_qp_from_attr does not wake the requester, and rxe_post_send of rdma-core's
      provider rings no doorbell without a request.

  - case: atomic/rc/*/misaligned
    expect: fail
    reason: >-
      The provider's validate_send_wr refuses a misaligned atomic when it is posted,
      so it never reaches the responder.
