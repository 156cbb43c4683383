(* Chooses the steps that bound each node of a cell. Not trusted: a poor choice can only leave a cell open.

   A [plan] is what to do next, given the cell as it then is. Each function takes the plan to follow afterwards. *)

open Proved
module Z = Big

type plan = cell -> proof

type t = {
  unit : Z.t;
  nodes : node option array;  (* by variable; an input has none *)
  readers : int list array;  (* the functions and products that read each variable *)
  only_rectified : bool array;  (* nothing but ReLUs reads it *)
  mixed : bool array;  (* a pass may bound it better than intervals do *)
  relu_of : (int, int) Hashtbl.t;  (* for a maximum *)
}

let create unit (obligation : obligation) (hints : Hints.t) =
  let listed = Array.of_list (obligation.nodes @ hints.helpers) in
  let nodes = Array.append (Array.make obligation.inputs None) (Array.map Option.some listed) in
  let count = Array.length nodes in
  let readers = Array.make count [] and only_rectified = Array.make count true in
  let varies = Array.make count true and mixings = Array.make count 0 in
  let visit k node =
    let read = operands node in
    let moving = List.filter (fun a -> varies.(a)) read in
    (match node with Apply _ | Product _ -> List.iter (fun a -> readers.(a) <- k :: readers.(a)) read | _ -> ());
    (match node with Apply (Relu, _) -> () | _ -> List.iter (fun a -> only_rectified.(a) <- false) read);
    varies.(k) <- (match node with Noise _ -> false | _ -> moving <> []);
    if varies.(k) then
      mixings.(k) <- List.fold_left (fun most a -> max most mixings.(a)) 0 moving + min 1 (List.length moving - 1)
  in
  Array.iter (fun k -> Option.iter (visit k) nodes.(k)) hints.order;
  List.iter (List.iter (fun t -> only_rectified.(t.left_side) <- false)) obligation.alternatives;
  let mixed = Array.map (fun m -> m > 1) mixings in
  { unit; nodes; readers; only_rectified; mixed; relu_of = Hashtbl.of_seq (List.to_seq hints.restated) }

let step st (next : plan) : plan = fun _ -> Then (st, next)

let for_each items (visit : int -> 'a -> plan -> plan) (next : plan) : plan =
  let rec from i cell = if i = Array.length items then next cell else visit i items.(i) (from (i + 1)) cell in
  from 0

let to_float g n = Q.to_float (Q.make n g.unit)

let scaled factor x =
  if Float.is_finite x then Q.to_bigint (Q.mul (Q.of_float x) (Q.of_bigint factor)) else Z.zero

let in_units g = scaled g.unit
let is_unstable f = Z.sign f.lo < 0 && Z.sign f.hi > 0

(* ---- Lines ---- *)

(* How to relax a function: [parallel] lines are those of an affine form, and a band is cut into [pieces]. *)
type style = { parallel : bool; pieces : int }

let plain = { parallel = false; pieces = 1 }

let approximately f x =
  match f with
  | Relu -> Float.max 0. x
  | Abs -> Float.abs x
  | Power n -> x ** float n
  | Reciprocal -> 1. /. x
  | Sqrt -> Float.sqrt x
  | Exp -> Float.exp x
  | Log -> Float.log x
  | Sin -> Float.sin x
  | Cos -> Float.cos x
  | Tanh -> Float.tanh x
  | Sigmoid -> 1. /. (1. +. Float.exp (-.x))
  | SineTail -> 1.

(* The slopes below and above a ReLU. A hint is a byte, as in docs/format.md. *)
let relu_slopes g style hint x =
  if Z.sign x.hi <= 0 then (Z.zero, Z.zero)
  else if Z.sign x.lo >= 0 then (g.unit, g.unit)
  else
    let chord = Z.(g.unit * x.hi / (x.hi - x.lo)) in
    match hint with
    | Some code -> (Z.(g.unit * of_int code / of_int 255), chord)
    | None when style.parallel -> (chord, chord)
    | None -> ((if Z.(gt (of_int 1024 * x.hi) (of_int (-1025) * x.lo)) then g.unit else Z.zero), chord)

(* The chord's band, or the function's own bounds where those are narrower. *)
let relax_curve g style k f x next : plan =
  let l = to_float g x.lo and h = to_float g x.hi in
  let slope = in_units g ((approximately f h -. approximately f l) /. (h -. l)) in
  let cut i = { qnum = Z.(x.lo + ((x.hi - x.lo) * of_int i / of_int style.pieces)); qden = g.unit } in
  step (Relax (k, slope, slope, List.init (style.pieces - 1) (fun i -> cut (i + 1)))) @@ fun cell ->
  match get cell k with
  | Some { lo; hi; below = Line (_, under); above = Line (_, over) } when Z.(geq (over - under) (hi - lo)) ->
      step (Flatten k) next cell
  | _ -> next cell

let relax g style ?hint k next : plan =
 fun cell ->
  match g.nodes.(k) with
  | Some (Apply (f, a)) -> (
      match (f, get cell a) with
      | _, None | SineTail, _ -> next cell
      | Relu, Some x ->
          let lower, upper = relu_slopes g style hint x in
          Then (Relax (k, lower, upper, []), next)
      | _, Some x -> relax_curve g style k f x next cell)
  | _ -> next cell

(* New lines for the ReLUs that read the listed neurons: from a row of the hints, or else the default ones. *)
let with_slopes g (slopes : Hints.slopes) ?row ?(wanted = fun _ -> true) next : plan =
  let hint i = Option.map (fun row -> Char.code slopes.codes.[(row * Array.length slopes.neurons) + i]) row in
  let rec each i readers next =
    match readers with
    | [] -> next
    | k :: rest -> (
        match g.nodes.(k) with
        | Some (Apply (Relu, _)) when wanted k -> relax g plain ?hint:(hint i) k (each i rest next)
        | _ -> each i rest next)
  in
  for_each slopes.neurons (fun i neuron next -> each i g.readers.(neuron) next) next

(* ---- Passes ---- *)

let never _ = false
let tighten g ?(stop = never) k ~upper = step (Tighten (k, upper, Z.mul g.unit g.unit, Zero, stop))

let is_dead g cell k =
  g.only_rectified.(k) && g.readers.(k) <> [] && match get cell k with Some x -> Z.sign x.hi <= 0 | None -> false

(* Whether tighter bounds on the variable would give one of its readers tighter lines. *)
let bends g cell k =
  let is_relu reader = match g.nodes.(reader) with Some (Apply (Relu, _)) -> true | _ -> false in
  match get cell k with
  | None -> false
  | Some x -> g.readers.(k) <> [] && (is_unstable x || not (List.for_all is_relu g.readers.(k)))

(* The upper bound comes first: where it shows that a ReLU is dead, the lower bound is of no use. *)
let tighten_bent g k next : plan =
  let lower cell = if bends g cell k then tighten g k ~upper:false next cell else next cell in
  fun cell -> if bends g cell k then tighten g k ~upper:true lower cell else next cell

(* ---- Sweeps ---- *)

let unless_crossed k next : plan =
 fun cell -> match get cell k with Some x when Z.gt x.lo x.hi -> Crossed k | _ -> next cell

let restate g k next =
  match Hashtbl.find_opt g.relu_of k with
  | None -> next
  | Some relu ->
      let stop j = j <> k in
      step (Restate (k, relu)) (tighten g ~stop k ~upper:true (tighten g ~stop k ~upper:false next))

(* Encloses each node in turn. It gives each function lines, if there is a [style], and lets [refine] add to each. *)
let sweep g order ?style ?(refine = fun _ next -> next) next : plan =
  let visit _ k next cell =
    if is_dead g cell k then next cell
    else
      let refined = refine k (unless_crossed k next) in
      match (g.nodes.(k), style) with
      | Some (Apply _), Some style -> Then (Enclose k, relax g style k refined)
      | Some (Maximum _), _ -> Then (Enclose k, restate g k refined)
      | _ -> Then (Enclose k, refined)
  in
  for_each order visit next

(* ---- Curves ---- *)

let curve_halvings = 7

(* Bounds a curve by its enclosures on many pieces of its argument's range. A first walk over the pieces only looks.
   Then the cell is split at each bound that it found, and a second walk shows that the outer part is empty. *)
let bound_curve g (curve : Hints.curve) next : plan =
  let rec pieces depth last cell =
    match get cell curve.argument with
    | Some x when depth > 0 ->
        Split (curve.argument, Z.((x.lo + x.hi) asr 1), pieces (depth - 1) last, pieces (depth - 1) last)
    | _ -> sweep g curve.between last cell
  in
  let found = ref [] in
  let look cell =
    Option.iter (fun x -> found := x.lo :: x.hi :: !found) (get cell curve.result);
    Open
  in
  let empty = pieces curve_halvings (fun _ -> Crossed curve.result) in
  let narrowed cell () =
    match !found with
    | [] -> next cell
    | first :: _ ->
        let least = Z.pred (List.fold_left Z.min first !found) and most = Z.succ (List.fold_left Z.max first !found) in
        Split (curve.result, least, empty, fun _ -> Split (curve.result, most, next, empty))
  in
  fun cell -> OrElse (pieces curve_halvings look cell, narrowed cell)
