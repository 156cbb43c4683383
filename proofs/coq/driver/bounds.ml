(* Chooses the steps that bound each node of a cell. Not trusted: a poor choice can only leave a cell open.

   A [plan] is what to do next, given the cell as it then is. Each function takes the plan to follow afterwards. *)

open Proved
module Z = Big

open Nodes

type plan = cell -> proof

let step st (next : plan) : plan = fun _ -> Then (st, next)

let for_each items (visit : int -> 'a -> plan -> plan) (next : plan) : plan =
  let rec from i cell = if i = Array.length items then next cell else visit i items.(i) (from (i + 1)) cell in
  from 0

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
  | Atan -> Float.atan x
  | Sinh -> Float.sinh x
  | Cosh -> Float.cosh x
  | Tanh -> Float.tanh x
  | Sigmoid -> 1. /. (1. +. Float.exp (-.x))
  | SineTail -> 1.

(* The slopes below and above a ReLU. A hint is a byte, as in docs/format.md. *)
let hinted_slopes g style hint x =
  let lower, upper = relu_slopes g x in
  match hint with
  | _ when not (is_unstable x) -> (lower, upper)
  | Some code -> (Z.(g.unit * of_int code / of_int 255), upper)
  | None -> ((if style.parallel then upper else lower), upper)

(* The band around the function's chord. *)
let band_step g style k f x =
  let l = to_float g x.lo and h = to_float g x.hi in
  let slope = in_units g ((approximately f h -. approximately f l) /. (h -. l)) in
  let cut i = { qnum = Z.(x.lo + ((x.hi - x.lo) * of_int i / of_int style.pieces)); qden = g.unit } in
  Relax (k, slope, slope, List.init (style.pieces - 1) (fun i -> cut (i + 1)))

(* That band, or the function's own bounds where those are narrower. *)
let relax_curve g style k f x next : plan =
  step (band_step g style k f x) @@ fun cell ->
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
          let lower, upper = hinted_slopes g style hint x in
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

let tighten g ?(stop = never) k ~upper next : plan =
 fun cell ->
  let gain = Z.mul g.unit g.unit in
  let forces = Pairs.forces g cell ~stop [ (k, if upper then -1. else 1.) ] in
  Then (Tighten (k, upper, gain, vector gain forces, stop), next)

let is_dead g cell k =
  g.only_rectified.(k) && g.readers.(k) <> [] && match get cell k with Some x -> Z.sign x.hi <= 0 | None -> false

(* Whether tighter bounds on the variable would give one of its readers tighter lines. *)
let bends g cell k =
  let is_relu reader = match g.nodes.(reader) with Some (Apply (Relu, _)) -> true | _ -> false in
  match get cell k with
  | None -> false
  | Some x ->
      let gains reader =
        if is_relu reader then is_unstable x
        else match Pairs.of_change g reader with Some pair -> Pairs.bends g cell pair | None -> true
      in
      List.exists gains g.readers.(k)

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

(* A residue is 0 on a cell where its function is defined, and then on every part of that cell. *)
let settle (secant : Hints.secant) next : plan =
 fun cell ->
  match get cell secant.residue with
  | Some x when Z.sign x.lo = 0 && Z.sign x.hi = 0 -> next cell
  | _ -> Then (Secant (secant.residue, secant.left, secant.right, secant.slope), next)

(* Follows a script. It gives each function lines, if there is a [style], and lets [refine] add to each node. *)
let sweep g (script : Hints.script) ?style ?(refine = fun _ next -> next) next : plan =
  let visit _ k next cell =
    if k < 0 then Bound (-1 - k, unless_crossed g.forms.(-1 - k).subject next)
    else if is_dead g cell k then next cell
    else
      let refined = refine k (unless_crossed k next) in
      let after =
        match (g.nodes.(k), g.roles.(k), style) with
        | _, Source, _ -> step (Flatten k) refined
        | _, Residue secant, _ -> settle secant refined
        | _, Change pair, Some _ -> fun cell -> Then (Pairs.lines g cell pair, refined)
        | Some (Apply _), _, Some style -> relax g style k refined
        | Some (Maximum _), _, _ -> restate g k refined
        | _ -> refined
      in
      Then (Enclose k, after)
  in
  for_each script visit next

let rec first_of (plans : plan list) : plan =
 fun cell ->
  match plans with
  | [] -> Open
  | [ plan ] -> plan cell
  | plan :: rest -> OrElse (plan cell, fun () -> first_of rest cell)

let give_up : plan = fun _ -> Open

(* ---- Curves ---- *)

let curve_halvings = 7

(* Bounds a curve by its enclosures on many pieces of its argument's range. A first walk over the pieces only looks.
   Then the cell is split at each bound that it found, and a second walk shows that the outer part is empty. *)
let bound_curve g (curve : Hints.curve) next : plan =
  let halve each cell =
    match get cell curve.argument with
    | Some x -> Split (curve.argument, Z.((x.lo + x.hi) asr 1), each, each)
    | None -> Open
  in
  let rec pieces depth last cell =
    if depth = 0 then sweep g curve.between last cell else halve (pieces (depth - 1) last) cell
  in
  let rec empty_within depth cell =
    sweep g curve.between (if depth = 0 then give_up else halve (empty_within (depth - 1))) cell
  in
  let found = ref [] in
  let look cell =
    Option.iter (fun x -> found := x.lo :: x.hi :: !found) (get cell curve.result);
    Open
  in
  let empty = unless_crossed curve.result (empty_within curve_halvings) in
  let narrowed cell () =
    match !found with
    | [] -> next cell
    | first :: _ ->
        let least = Z.pred (List.fold_left Z.min first !found) and most = Z.succ (List.fold_left Z.max first !found) in
        Split (curve.result, least, empty, fun _ -> Split (curve.result, most, next, empty))
  in
  fun cell -> OrElse (pieces curve_halvings look cell, narrowed cell)
