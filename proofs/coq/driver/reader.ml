(* Reads the specification's types from standard input, as checker/outward/proved/wire.py writes them. Trusted. *)

open Proved
module Z = Big

let bytes count = Bytes.unsafe_of_string (really_input_string stdin count)
let int () = Int64.to_int (Bytes.get_int64_le (bytes 8) 0)

let natural n = if n < 0 then failwith "a negative number stands for a count or a variable" else n
let count () = natural (int ())
let bool () = int () <> 0
let text () = really_input_string stdin (count ())

let array read = Array.init (count ()) (fun _ -> read ())
let list read = Array.to_list (array read)
let option read = if bool () then Some (read ()) else None

let packed width get () =
  let length = count () in
  let data = bytes (width * length) in
  Array.init length (fun i -> get data (width * i))

let ints = packed 4 (fun data place -> Int32.to_int (Bytes.get_int32_le data place))
let floats = packed 8 (fun data place -> Int64.float_of_bits (Bytes.get_int64_le data place))
let variables () = Array.to_list (Array.map natural (ints ()))

(* Coq's denominators are positive. zarith gives 0 to an infinity and to NaN. *)
let of_zarith (q : Q.t) = if Z.sign q.den > 0 then { qnum = q.num; qden = q.den } else failwith "a number is not finite"
let to_zarith q = Q.make q.qnum q.qden
let rational () = of_zarith (Q.of_string (text ()))

let rational_array () = if bool () then Array.map (fun x -> of_zarith (Q.of_float x)) (floats ()) else array rational
let rationals () = Array.to_list (rational_array ())

(* An array is a function of its place. A place outside it stops the run. *)
let numbers () = Array.get (rational_array ())

let function_ () =
  match text () with
  | "relu" -> Relu
  | "abs" -> Abs
  | "power" -> Power (count ())
  | "reciprocal" -> Reciprocal
  | "sqrt" -> Sqrt
  | "exp" -> Exp
  | "log" -> Log
  | "sin" -> Sin
  | "cos" -> Cos
  | "atan" -> Atan
  | "sinh" -> Sinh
  | "cosh" -> Cosh
  | "tanh" -> Tanh
  | "sigmoid" -> Sigmoid
  | "sine tail" -> SineTail
  | name -> failwith ("unknown function " ^ name)

(* OCaml evaluates arguments in no fixed order, so each read has a [let] of its own. *)
let operand () =
  let start = count () in
  { start; extent = count () }

let axis () =
  match variables () with
  | [ size_in; size_out; taps; stride; dilation; padding ] -> { size_in; size_out; taps; stride; dilation; padding }
  | _ -> failwith "an axis has six numbers"

let linear_map () =
  match text () with
  | "dense" ->
      let fan_in = count () in
      let fan_out = count () in
      Dense (fan_in, fan_out, numbers ())
  | "sparse" ->
      let rows = Array.make (count ()) [] in
      let targets = variables () in
      let sources = variables () in
      let add target entry = rows.(target) <- entry :: rows.(target) in
      List.iter2 add targets (List.combine sources (rationals ()));
      Sparse (Array.get rows)
  | "convolution" ->
      let vertical = axis () in
      let horizontal = axis () in
      let groups = count () in
      let channels_in = count () in
      let channels_out = count () in
      Convolution ({ vertical; horizontal; groups; channels_in; channels_out }, numbers ())
  | name -> failwith ("unknown map " ^ name)

let primitive () =
  let name = text () in
  match (name, list operand) with
  | "constant", [] -> Values (numbers ())
  | "pi", [] -> ValueOfPi
  | "gather", [ x ] -> Gather (x, Array.get (Array.map natural (ints ())))
  | "concat", xs -> Concat xs
  | "sum", xs -> SumOf (List.combine xs (rationals ()))
  | "product", [ x; y ] -> ProductOf (x, y)
  | "maximum", [ x; y; _ ] -> MaximumOf (x, y)
  | "apply", [ x ] -> FunctionOf (function_ (), x)
  | "linear", [ x ] ->
      let map = linear_map () in
      Mapped (x, map, numbers ())
  | "noise", [ x ] ->
      let map = linear_map () in
      let offsets = numbers () in
      let absolutes = numbers () in
      let relative = rational () in
      NoiseOf (x, map, offsets, absolutes, relative, rational ())
  | _ -> failwith ("unknown primitive " ^ name)

let sized_primitive () =
  let size = count () in
  (size, primitive ())

let box () =
  let lower = rationals () in
  List.combine lower (rationals ())

let term () =
  let left_side = count () in
  { left_side; strict = bool () }

let kernel_obligation () =
  let input_size = count () in
  let kernel_graph = list sized_primitive in
  let zero_elements = variables () in
  let input_boxes = list box in
  { input_size; kernel_graph; zero_elements; input_boxes; ways_to_fail = list (fun () -> list term) }

let system () =
  let candidate = count () in
  let made_from = variables () in
  let drift = variables () in
  let diffusion = list variables in
  let generator_node = count () in
  { candidate; made_from; drift; diffusion; generator_node; variance_node = option count }
