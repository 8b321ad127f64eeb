"gf.program"() ({
^bb0(%0: tensor<i64>, %1: tensor<?xf64, "v">):
  %2, %3 = "gf_control.while"(%0, %1) ({
  ^bb0(%4: tensor<?xf64, "v">):
    %5 = "gf_tensor.reduce_rows"(%4) {fold = "sum", id = 0} : (tensor<?xf64, "v">) -> (tensor<f64>)
    %6 = "gf.all_reduce"(%5) {fold = "sum", id = 1} : (tensor<f64>) -> (tensor<f64>)
    %7 = "gf_tensor.constant"() {dtype = "float64", id = 2, value = 0x7FF0000000000000 : f64} : () -> (tensor<f64>)
    %8 = "gf_tensor.less"(%6, %7) {id = 3} : (tensor<f64>, tensor<f64>) -> (tensor<i1>)
    "gf.yield"(%8) : (tensor<i1>) -> ()
  }, {
  ^bb0(%9: tensor<?xf64, "v">):
    %10 = "gf_tensor.exp"(%9) {id = 4} : (tensor<?xf64, "v">) -> (tensor<?xf64, "v">)
    "gf.yield"(%10) : (tensor<?xf64, "v">) -> ()
  }) {id = 5} : (tensor<i64>, tensor<?xf64, "v">) -> (tensor<?xf64, "v">, tensor<i64>)
  "gf.yield"(%2) : (tensor<?xf64, "v">) -> ()
}) {inputs = ["steps", "x"], outputs = ["x"], version = 1} : () -> ()
