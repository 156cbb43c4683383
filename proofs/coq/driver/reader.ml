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

let rationals () =
  if bool () then Array.to_list (Array.map (fun x -> of_zarith (Q.of_float x)) (floats ())) else list rational

let weights () =
  let operands = variables () in
  List.combine operands (rationals ())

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
let node () =
  match text () with
  | "affine" ->
      let row = weights () in
      Affine (row, rational ())
  | "product" ->
      let a = count () in
      Product (a, count ())
  | "maximum" ->
      let a = count () in
      Maximum (a, count ())
  | "apply" ->
      let f = function_ () in
      Apply (f, count ())
  | "pi" -> Pi
  | "noise" ->
      let terms = weights () in
      let offset = rational () in
      let relative = rational () in
      let absolute = rational () in
      Noise { terms; offset; relative; absolute; limit = rational () }
  | name -> failwith ("unknown node " ^ name)

let box () =
  let lower = rationals () in
  List.combine lower (rationals ())

let term () =
  let left_side = count () in
  { left_side; strict = bool () }

let obligation () =
  let inputs = count () in
  let nodes = list node in
  let equations = variables () in
  let boxes = list box in
  { inputs; nodes; equations; boxes; alternatives = list (fun () -> list term) }

let system () =
  let candidate = count () in
  let made_from = variables () in
  let drift = variables () in
  let diffusion = list variables in
  let generator_node = count () in
  { candidate; made_from; drift; diffusion; generator_node; variance_node = option count }
