"gf.program"() ({
^bb0(%0: !gf.relation<"v", "v", "e">, %1: tensor<?xf64, "v">):
  %2 = "gf.apply"(%0) ({
    %3 = "gf.at_source"(%1) {id = 0} : (tensor<?xf64, "v">) -> (tensor<f64>)
    "gf.yield"(%3) : (tensor<f64>) -> ()
  }, {
    %4 = "gf_tensor.constant"() {dtype = "float64", id = 1, value = 0.0 : f64} : () -> (tensor<f64>)
    "gf.yield"(%4) : (tensor<f64>) -> ()
  }, {
  ^bb0(%5: tensor<f64>):
    "gf.yield"(%5) : (tensor<f64>) -> ()
  }, {
  ^bb0(%6: tensor<f64>, %7: tensor<f64>):
    %8 = "gf_tensor.add"(%6, %7) {id = 2} : (tensor<f64>, tensor<f64>) -> (tensor<f64>)
    "gf.yield"(%8) : (tensor<f64>) -> ()
  }, {
    "gf.yield"() : () -> ()
  }, {
  ^bb0(%9: tensor<f64>):
    "gf.yield"(%9) : (tensor<f64>) -> ()
  }, {
  ^bb0(%10: tensor<f64>):
    "gf.yield"(%10) : (tensor<f64>) -> ()
  }) {edge_outputs = [], id = 3, order = "free", row_outputs = ["keep"]} : (!gf.relation<"v", "v", "e">) -> (tensor<?xf64, "v">)
  "gf.yield"(%2) : (tensor<?xf64, "v">) -> ()
}) {inputs = ["graph", "x"], outputs = ["y"], version = 1} : () -> ()
