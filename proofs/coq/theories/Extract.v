(** * Extraction to OCaml

    All of this file is trusted. It replaces Coq's integers by zarith's, through driver/big.ml, and its natural numbers
    by OCaml's 63-bit integers. Those only count variables, places in arrays, list elements and fuel. *)

From Coq Require Import Extraction ExtrOcamlBasic.
From Interval Require Import Specific_stdz.
From Outward Require Import Ranges Kernel Exact Systems Theorems.

Extract Inductive nat => "int" ["0" "Stdlib.succ"] "(fun zero next n -> if n = 0 then zero () else next (n - 1))".
Extract Inlined Constant Nat.eqb => "Big.same_index".
Extract Inlined Constant Nat.eq_dec => "Big.same_index".
Extract Inlined Constant Nat.ltb => "Big.earlier".
Extract Inlined Constant Init.Nat.add => "(Stdlib.( + ))".
Extract Inlined Constant Init.Nat.sub => "(fun a b -> Stdlib.max 0 (a - b))".
Extract Inlined Constant Nat.leb => "Big.no_later".
Extract Inlined Constant Init.Nat.mul => "Big.times_count".
Extract Inlined Constant Nat.div => "Big.count_quotient".
Extract Inlined Constant Nat.modulo => "Big.count_remainder".
Extract Inlined Constant Nat.div2 => "(fun a -> a / 2)".
Extract Inlined Constant Z.to_nat => "Big.to_count".

Extract Inductive positive => "Big.t" ["Big.twice_plus_one" "Big.twice" "Big.one"] "Big.positive_case".
Extract Inductive Z => "Big.t" ["Big.zero" "" "Big.neg"] "Big.sign_case".
Extract Inlined Constant Pos.add => "Big.add".
Extract Inlined Constant Pos.succ => "Big.succ".
Extract Inlined Constant Pos.sub => "(fun a b -> Big.max Big.one (Big.sub a b))".
Extract Inlined Constant Pos.compare_cont => "(fun same -> Big.compare_case same Lt Gt)".
Extract Inlined Constant Pos.mul => "Big.mul".
Extract Inlined Constant Z.add => "Big.add".
Extract Inlined Constant Z.sub => "Big.sub".
Extract Inlined Constant Z.mul => "Big.mul".
Extract Inlined Constant Z.opp => "Big.neg".
Extract Inlined Constant Z.abs => "Big.abs".
Extract Inlined Constant Z.min => "Big.min".
Extract Inlined Constant Z.max => "Big.max".
Extract Inlined Constant Z.leb => "Big.leq".
Extract Inlined Constant Z.ltb => "Big.lt".
Extract Inlined Constant Z.eqb => "Big.equal".
Extract Inlined Constant Z.compare => "(Big.compare_case Eq Lt Gt)".
Extract Inlined Constant Z.div => "Big.floor_div".
Extract Inlined Constant Z.div_eucl => "Big.floor_div_rem".
Extract Inlined Constant Z.ggcd => "Big.gcd_and_cofactors".
Extract Inlined Constant Z.pow_pos => "(fun a n -> Big.pow a (Big.to_int n))".

(** The Interval library's operations on mantissas, which would otherwise go one bit at a time. *)
Extract Constant StdZRadix2.mantissa_digits => "fun m -> Big.of_int (Big.numbits m)".
Extract Constant StdZRadix2.mantissa_shl => "Big.shifted_left".
Extract Constant StdZRadix2.mantissa_shr => "Big.shifted_right Pos_Eq Pos_Lo Pos_Mi Pos_Up".
Extract Inlined Constant Flocq.Core.Zaux.Zfast_div_eucl => "Big.floor_div_rem".

(** The Interval library's modules also hold its specifications, over the reals. No computation reaches them. *)
Extract Constant ClassicalDedekindReals.sig_forall_dec => "fun _ -> failwith ""a real number was computed""".

Extraction "proved.ml" check evaluate is_counterexample has_generator.
