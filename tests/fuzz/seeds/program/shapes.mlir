"gf.program"() ({
^bb0(%0: tensor<2x3xf32>):
  %1 = "gf_tensor.slice"(%0) {axis = 0, begin = 0, end = 1, id = 0} : (tensor<2x3xf32>) -> (tensor<1x3xf32>)
  %2 = "gf_tensor.concat"(%1, %0) {axis = 0, id = 1} : (tensor<1x3xf32>, tensor<2x3xf32>) -> (tensor<3x3xf32>)
  %3 = "gf_tensor.reduce"(%2) {axis = 1, fold = "max", id = 2} : (tensor<3x3xf32>) -> (tensor<3xf32>)
  %4 = "gf_tensor.reshape"(%3) {id = 3, shape = [3, 1]} : (tensor<3xf32>) -> (tensor<3x1xf32>)
  %5 = "gf_tensor.broadcast"(%4) {id = 4, shape = [3, 4]} : (tensor<3x1xf32>) -> (tensor<3x4xf32>) loc("a\22.py":7:0)
  "gf.yield"(%5) : (tensor<3x4xf32>) -> ()
}) {inputs = ["x"], outputs = ["y"], version = 1} : () -> ()
