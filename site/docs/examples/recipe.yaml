recipes:
  float:
    ours:
      writer: Our kernel
      version: "2.1"
      scale: max(a, 1e-12) / M
      element: x / s
