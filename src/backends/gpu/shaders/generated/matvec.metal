#pragma STDC FP_CONTRACT OFF
#include <metal_stdlib>
#include <metal_math>
#include <metal_texture>
using namespace metal;
constant int fc_kBits_0 [[function_constant(0)]];
constant int kBits_0 = is_function_constant_defined(fc_kBits_0) ? fc_kBits_0 : int(4);
constant int fc_kTopBits_0 [[function_constant(9)]];
constant int kTopBits_0 = is_function_constant_defined(fc_kTopBits_0) ? fc_kTopBits_0 : int(0);
struct Constants_0
{
    ulong arguments_0;
    int variant_0;
    int slice_0;
    int grid_x_0;
    int grid_z_0;
};
struct KernelContext_0
{
    Constants_0 constant* constants_0;
    array<array<uint, int(256)>, int(2)> threadgroup* level_pairs_0;
    array<array<array<float, int(16)>, int(8)>, int(4)> threadgroup* segment_sums_0;
};
float or_else_0(float device* numbers_0, int index_0, float absent_0, KernelContext_0 thread* kernelContext_0)
{
    bool _S1 = numbers_0 != nullptr;
    float device* _S2;
    if(_S1)
    {
        _S2 = numbers_0 + index_0;
    }
    else
    {
        _S2 = (float device*)kernelContext_0->constants_0->arguments_0;
    }
    float number_0 = *_S2;
    float _S3;
    if(_S1)
    {
        _S3 = number_0;
    }
    else
    {
        _S3 = absent_0;
    }
    return _S3;
}
constant int fc_kHasMins_0 [[function_constant(4)]];
constant int kHasMins_0 = is_function_constant_defined(fc_kHasMins_0) ? fc_kHasMins_0 : int(0);
int total_of_own_step_0(const array<int, int(4)> thread* steps_0, int part_0)
{
    bool odd_0 = (part_0 % int(2)) == int(1);
    int _S4;
    if(odd_0)
    {
        _S4 = (*steps_0)[int(1)];
    }
    else
    {
        _S4 = (*steps_0)[int(0)];
    }
    int _S5;
    if(odd_0)
    {
        _S5 = (*steps_0)[int(0)];
    }
    else
    {
        _S5 = (*steps_0)[int(1)];
    }
    int _S6 = (simd_shuffle_xor((_S5), ushort((1U))));
    int early_0 = _S4 + _S6;
    if(odd_0)
    {
        _S4 = (*steps_0)[int(3)];
    }
    else
    {
        _S4 = (*steps_0)[int(2)];
    }
    if(odd_0)
    {
        _S5 = (*steps_0)[int(2)];
    }
    else
    {
        _S5 = (*steps_0)[int(3)];
    }
    int _S7 = (simd_shuffle_xor((_S5), ushort((1U))));
    int late_0 = _S4 + _S7;
    bool _S8 = part_0 >= int(2);
    if(_S8)
    {
        _S4 = late_0;
    }
    else
    {
        _S4 = early_0;
    }
    if(_S8)
    {
        _S5 = early_0;
    }
    else
    {
        _S5 = late_0;
    }
    int _S9 = (simd_shuffle_xor((_S5), ushort((2U))));
    return _S4 + _S9;
}
float total_of_own_step_1(const array<float, int(4)> thread* steps_1, int part_1)
{
    bool odd_1 = (part_1 % int(2)) == int(1);
    float _S10;
    if(odd_1)
    {
        _S10 = (*steps_1)[int(1)];
    }
    else
    {
        _S10 = (*steps_1)[int(0)];
    }
    float _S11;
    if(odd_1)
    {
        _S11 = (*steps_1)[int(0)];
    }
    else
    {
        _S11 = (*steps_1)[int(1)];
    }
    float _S12 = (simd_shuffle_xor((_S11), ushort((1U))));
    float early_1 = _S10 + _S12;
    if(odd_1)
    {
        _S10 = (*steps_1)[int(3)];
    }
    else
    {
        _S10 = (*steps_1)[int(2)];
    }
    if(odd_1)
    {
        _S11 = (*steps_1)[int(2)];
    }
    else
    {
        _S11 = (*steps_1)[int(3)];
    }
    float _S13 = (simd_shuffle_xor((_S11), ushort((1U))));
    float late_1 = _S10 + _S13;
    bool _S14 = part_1 >= int(2);
    if(_S14)
    {
        _S10 = late_1;
    }
    else
    {
        _S10 = early_1;
    }
    if(_S14)
    {
        _S11 = early_1;
    }
    else
    {
        _S11 = late_1;
    }
    float _S15 = (simd_shuffle_xor((_S11), ushort((2U))));
    return _S10 + _S15;
}
float2 f16tof32_0(uint2 value_0)
{
    thread float2 result_0;
    int i_0 = int(0);
    for(;;)
    {
        if(i_0 < int(2))
        {
        }
        else
        {
            break;
        }
        result_0[i_0] = (as_type<half>((ushort)((value_0[i_0]))));
        i_0 = i_0 + int(1);
    }
    return result_0;
}
constant int fc_kEntry_0 [[function_constant(6)]];
constant int kEntry_0 = is_function_constant_defined(fc_kEntry_0) ? fc_kEntry_0 : int(0);
constant int fc_kHighBits_0 [[function_constant(8)]];
constant int kHighBits_0 = is_function_constant_defined(fc_kHighBits_0) ? fc_kHighBits_0 : int(0);
constant int fc_kIsLeftAligned_0 [[function_constant(7)]];
constant int kIsLeftAligned_0 = is_function_constant_defined(fc_kIsLeftAligned_0) ? fc_kIsLeftAligned_0 : int(0);
constant int fc_kScaleWords_0 [[function_constant(12)]];
constant int kScaleWords_0 = is_function_constant_defined(fc_kScaleWords_0) ? fc_kScaleWords_0 : int(0);
constant int fc_kLowWords_0 [[function_constant(11)]];
constant int kLowWords_0 = is_function_constant_defined(fc_kLowWords_0) ? fc_kLowWords_0 : int(4);
int or_else_1(int device* numbers_1, int index_1, int absent_1, KernelContext_0 thread* kernelContext_1)
{
    bool _S16 = numbers_1 != nullptr;
    int device* _S17;
    if(_S16)
    {
        _S17 = numbers_1 + index_1;
    }
    else
    {
        _S17 = (int device*)kernelContext_1->constants_0->arguments_0;
    }
    int number_1 = *_S17;
    int _S18;
    if(_S16)
    {
        _S18 = number_1;
    }
    else
    {
        _S18 = absent_1;
    }
    return _S18;
}
constant int fc_kHasTable_0 [[function_constant(3)]];
constant int kHasTable_0 = is_function_constant_defined(fc_kHasTable_0) ? fc_kHasTable_0 : int(0);
struct CodeTables_0
{
    array<uint, int(4)> levels_0;
    ushort device* codebook_0;
};
struct MatrixArgs_0
{
    ulong data_0;
    long band_bytes_0;
    long expert_bytes_0;
    int layout_0;
    float scale_0;
    CodeTables_0 tables_0;
};
struct ActivationArgs_0
{
    int kind_0;
    float limit_0;
};
struct OperandArgs_0
{
    MatrixArgs_0 matrix_0;
    float scale_1;
    float device* expert_scales_0;
    float device* bias_0;
    int bias_stride_0;
    ActivationArgs_0 activation_0;
};
struct Inputs_0
{
    ulong data_1;
    int first_column_0;
    int columns_0;
    bool halves_0;
    int heads_0;
};
struct Rows_0
{
    float device* data_2;
    long stride_0;
};
struct Output_0
{
    Rows_0 rows_0;
    Inputs_0 inputs_0;
};
struct JobArgs_0
{
    array<OperandArgs_0, int(2)> operands_0;
    int operand_count_0;
    int rows_1;
    int heads_1;
    int head_stride_0;
    int chunks_0;
    int segments_0;
    int segment_chunks_0;
    Inputs_0 inputs_1;
    Rows_0 addend_0;
    Rows_0 factor_0;
    Output_0 out_0;
    Rows_0 partial_0;
};
struct BlockWork_0
{
    JobArgs_0 device* job_0;
    int block_0;
    int expert_0;
    int tokens_0;
    int first_token_0;
    int device* pairs_0;
    int pairs_per_input_0;
};
struct RowInfo_0
{
    int position_0;
    array<int, int(2)> tables_1;
    int source_0;
    int token_0;
};
struct SnapshotInfo_0
{
    int tokens_1;
    ulong slot_0;
};
struct SpanInfo_0
{
    int first_row_0;
    int tokens_2;
    int position_1;
    int snapshot_count_0;
    SnapshotInfo_0 device* snapshots_0;
    ulong slot_1;
};
struct List_0
{
    SpanInfo_0 device* at_0;
    int count_0;
};
struct KvSplit_0
{
    int row_0;
    int position_2;
    int table_0;
    int split_0;
    int first_0;
    int count_1;
};
struct List_1
{
    KvSplit_0 device* at_0;
    int count_0;
};
struct QueryRun_0
{
    int first_row_1;
    int tokens_3;
};
struct List_2
{
    QueryRun_0 device* at_0;
    int count_0;
};
struct Batch_0
{
    int count_2;
    int top_k_0;
    RowInfo_0 device* rows_2;
    ulong device* pages_0;
    List_0 spans_0;
    array<List_1, int(2)> splits_0;
    List_2 runs_0;
};
struct ExpertTile_0
{
    int expert_1;
    int first_1;
};
struct ExpertLists_0
{
    int device* counts_0;
    int device* pairs_1;
    ExpertTile_0 device* tiles_0;
    int experts_0;
    int capacity_0;
};
struct NormArgs_0
{
    bool present_0;
    bool center_0;
    float epsilon_0;
    float device* weight_0;
    float device* bias_1;
    bool per_run_0;
};
struct Source_0
{
    Rows_0 in_0;
    int width_0;
    NormArgs_0 norm_0;
};
struct MatmulArgs_0
{
    Batch_0 device* batch_0;
    ExpertLists_0 lists_0;
    int pairs_per_input_1;
    int tile_tokens_0;
    int prefetch_chunks_0;
    bool split_k_0;
    Source_0 source_1;
    array<int, int(4)> end_blocks_0;
    array<JobArgs_0, int(4)> jobs_0;
};
BlockWork_0 BlockWork_x24init_0(int3 index_2, KernelContext_0 thread* kernelContext_2)
{
    MatmulArgs_0 device* args_0 = (MatmulArgs_0 device*)kernelContext_2->constants_0->arguments_0;
    thread BlockWork_0 _S19;
    (&_S19)->job_0 = &args_0->jobs_0[kernelContext_2->constants_0->variant_0];
    int _S20 = args_0->end_blocks_0[kernelContext_2->constants_0->variant_0];
    int _S21;
    if((kernelContext_2->constants_0->variant_0) > int(0))
    {
        _S21 = args_0->end_blocks_0[kernelContext_2->constants_0->variant_0 - int(1)];
    }
    else
    {
        _S21 = int(0);
    }
    int blocks_0 = _S20 - _S21;
    int _S22 = index_2.y;
    int _S23 = blocks_0 / (&_S19)->job_0->heads_1;
    int _S24 = _S22 % _S23;
    (&_S19)->block_0 = _S24;
    int _S25 = blocks_0 / (&_S19)->job_0->heads_1;
    int _S26 = _S22 / _S25;
    (&_S19)->expert_0 = _S26;
    int _S27 = index_2.x;
    int _S28 = _S27 * args_0->tile_tokens_0;
    (&_S19)->first_token_0 = _S28;
    (&_S19)->tokens_0 = min(args_0->batch_0->count_2 - _S28, args_0->tile_tokens_0);
    (&_S19)->pairs_0 = nullptr;
    (&_S19)->pairs_per_input_0 = args_0->pairs_per_input_1;
    ExpertLists_0 lists_1 = args_0->lists_0;
    if((args_0->lists_0.experts_0) == int(0))
    {
        return _S19;
    }
    (&_S19)->tokens_0 = int(0);
    if(_S27 >= (*(lists_1.counts_0 + lists_1.experts_0)))
    {
        return _S19;
    }
    ExpertTile_0 device* _S29 = lists_1.tiles_0 + _S27;
    ExpertTile_0 entry_0 = *_S29;
    (&_S19)->expert_0 = (*_S29).expert_1;
    (&_S19)->pairs_0 = lists_1.pairs_1 + (entry_0.expert_1 * lists_1.capacity_0 + entry_0.first_1);
    (&_S19)->tokens_0 = min(*(lists_1.counts_0 + entry_0.expert_1) - entry_0.first_1, args_0->tile_tokens_0);
    return _S19;
}
void fill_level_pairs_0(int operand_0, CodeTables_0 device* tables_2, int thread_0, KernelContext_0 thread* kernelContext_3)
{
    if(kHasTable_0 == int(0))
    {
        return;
    }
    int _S30 = thread_0 % int(16);
    int _S31 = thread_0 / int(16);
    (*kernelContext_3->level_pairs_0)[operand_0][thread_0] = (((tables_2->levels_0[_S30 / int(4)]) >> uint(_S30 % int(4) * int(8))) & 255U) | ((((tables_2->levels_0[_S31 / int(4)]) >> uint(_S31 % int(4) * int(8))) & 255U) << 8U);
    return;
}
void BlockWork_share_levels_0(const BlockWork_0 thread* this_0, int thread_1, KernelContext_0 thread* kernelContext_4)
{
    int operand_1 = int(0);
    for(;;)
    {
        JobArgs_0 device* _S32 = this_0->job_0;
        if(operand_1 < (this_0->job_0->operand_count_0))
        {
        }
        else
        {
            break;
        }
        fill_level_pairs_0(operand_1, &(&(&_S32->operands_0[operand_1])->matrix_0)->tables_0, thread_1, kernelContext_4);
        operand_1 = operand_1 + int(1);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    return;
}
ulong BlockWork_band_at_0(const BlockWork_0 thread* this_1, int operand_2, int row_1)
{
    ulong _S33 = (&(&this_1->job_0->operands_0[operand_2])->matrix_0)->data_0;
    long _S34 = long(this_1->expert_0) * (&(&this_1->job_0->operands_0[operand_2])->matrix_0)->expert_bytes_0;
    int _S35;
    if(row_1 < (this_1->job_0->rows_1))
    {
        _S35 = row_1 / int(16);
    }
    else
    {
        _S35 = int(0);
    }
    return _S33 + ulong(_S34 + long(_S35) * (&(&this_1->job_0->operands_0[operand_2])->matrix_0)->band_bytes_0);
}
constant int fc_kTokens_0 [[function_constant(17)]];
constant int kTokens_0 = is_function_constant_defined(fc_kTokens_0) ? fc_kTokens_0 : int(1);
int BlockWork_output_row_0(const BlockWork_0 thread* this_2, int token_1, KernelContext_0 thread* kernelContext_5)
{
    int _S36 = min(token_1, this_2->tokens_0 - int(1));
    int _S37 = or_else_1(this_2->pairs_0, _S36, this_2->first_token_0 + _S36, kernelContext_5);
    return _S37;
}
int parts_of_0(int total_0, int size_0)
{
    int _S38 = (total_0 + size_0 - int(1)) / size_0;
    return _S38;
}
ulong first_chunk_of_0(const Inputs_0 thread* inputs_2, int row_2, int head_0)
{
    int _S39 = parts_of_0(inputs_2->columns_0, int(128));
    int _S40;
    if(inputs_2->halves_0)
    {
        _S40 = int(272);
    }
    else
    {
        _S40 = int(176);
    }
    return inputs_2->data_1 + ulong(row_2 * inputs_2->heads_0 + head_0) * ulong(_S39 * _S40);
}
ulong BlockWork_inputs_of_0(const BlockWork_0 thread* this_3, int token_2, KernelContext_0 thread* kernelContext_6)
{
    Inputs_0 _S41 = this_3->job_0->inputs_1;
    int _S42 = BlockWork_output_row_0(this_3, token_2, kernelContext_6);
    int _S43 = _S42 / this_3->pairs_per_input_0;
    int _S44;
    if(((&this_3->job_0->inputs_1)->heads_0) > int(1))
    {
        _S44 = this_3->expert_0;
    }
    else
    {
        _S44 = int(0);
    }
    thread Inputs_0 _S45 = _S41;
    ulong _S46 = first_chunk_of_0(&_S45, _S43, _S44);
    return _S46;
}
constant int fc_kChunkBytes_0 [[function_constant(16)]];
constant int kChunkBytes_0 = is_function_constant_defined(fc_kChunkBytes_0) ? fc_kChunkBytes_0 : int(0);
bool has_floats_0()
{
    return kBits_0 >= int(16);
}
uint4 load_halves_0(ulong chunk_0, int row_3, int part_2, int step_0, int term_0)
{
    uint4 _S47 = ((*(uint4 device*)((chunk_0 + ulong((step_0 * (kBits_0 / int(16)) + term_0) * int(1024) + int(16) * (row_3 * int(4) + part_2))))));
    return _S47;
}
constant int fc_kLowParts_0 [[function_constant(10)]];
constant int kLowParts_0 = is_function_constant_defined(fc_kLowParts_0) ? fc_kLowParts_0 : int(4);
uint load_word_0(ulong address_0)
{
    return *(uint device*)address_0;
}
constant int fc_kHighOffset_0 [[function_constant(14)]];
constant int kHighOffset_0 = is_function_constant_defined(fc_kHighOffset_0) ? fc_kHighOffset_0 : int(0);
constant int fc_kScalesOffset_0 [[function_constant(15)]];
constant int kScalesOffset_0 = is_function_constant_defined(fc_kScalesOffset_0) ? fc_kScalesOffset_0 : int(0);
constant int fc_kTopsOffset_0 [[function_constant(13)]];
constant int kTopsOffset_0 = is_function_constant_defined(fc_kTopsOffset_0) ? fc_kTopsOffset_0 : int(0);
struct Piece_0
{
    uint4 low_0;
    uint4 more_0;
    uint2 tops_0;
    int part_3;
};
Piece_0 Piece_x24init_0(ulong chunk_1, int row_4, int own_part_0)
{
    thread Piece_0 _S48;
    (&_S48)->part_3 = own_part_0;
    uint4 _S49 = uint4(int4(int(0)) );
    (&_S48)->more_0 = _S49;
    (&_S48)->low_0 = _S49;
    (&_S48)->tops_0 = uint2(int2(int(0)) );
    int _S50 = int(4) / kLowParts_0;
    int low_part_0 = own_part_0 / _S50;
    ulong first_2 = chunk_1 + ulong(int(4) * min(kLowWords_0, int(4)) * (row_4 * kLowParts_0 + low_part_0));
    if(kLowWords_0 == int(1))
    {
        (&_S48)->low_0.x = load_word_0(first_2);
    }
    if(kLowWords_0 == int(2))
    {
        uint2 _S51 = ((*(uint2 device*)((first_2))));
        (&_S48)->low_0 = uint4(_S51, 0U, 0U);
    }
    if(kLowWords_0 >= int(4))
    {
        uint4 _S52 = ((*(uint4 device*)((first_2))));
        (&_S48)->low_0 = _S52;
    }
    if(kLowWords_0 == int(8))
    {
        uint4 _S53 = ((*(uint4 device*)((first_2 + 1024ULL))));
        (&_S48)->more_0 = _S53;
    }
    ulong high_0 = chunk_1 + ulong(kHighOffset_0 + int(4) * kHighBits_0 * (row_4 * int(4) + (&_S48)->part_3));
    if(kHighBits_0 == int(1))
    {
        (&_S48)->more_0.x = load_word_0(high_0);
    }
    if(kHighBits_0 == int(2))
    {
        uint2 _S54 = ((*(uint2 device*)((high_0))));
        (&_S48)->more_0 = uint4(_S54, 0U, 0U);
    }
    if(kTopBits_0 == int(0))
    {
        return _S48;
    }
    int offset_0 = kScalesOffset_0 + int(4) * kScaleWords_0 * row_4 + kTopsOffset_0 + kTopBits_0 * low_part_0;
    int _S55 = offset_0 & int(-4);
    uint word_0 = load_word_0(chunk_1 + ulong(_S55));
    if(kTopBits_0 <= int(4))
    {
        (&_S48)->tops_0.x = word_0 >> uint(offset_0 % int(4) * int(8));
        (&_S48)->tops_0.y = ((&_S48)->tops_0.x) >> uint(int(4) * kTopBits_0);
    }
    else
    {
        ulong both_0 = (ulong(word_0) | (ulong(load_word_0(chunk_1 + ulong(_S55 + int(4)))) << 32U)) >> uint(offset_0 % int(4) * int(8));
        (&_S48)->tops_0 = uint2(uint(both_0), uint(both_0 >> uint(int(4) * kTopBits_0)));
    }
    return _S48;
}
uint Piece_moved_0(uint word_1, int width_1, int from_0, int to_0)
{
    return ((word_1 >> uint(from_0)) & (((1U << uint(width_1)) - 1U) * 16843009U)) << uint(to_0);
}
uint Piece_fields_0(uint4 plane_0, int width_2, int step_1)
{
    int _S56 = step_1 * width_2;
    return ((plane_0[_S56 / int(4)]) >> uint(_S56 % int(4))) & (((1U << uint(width_2)) - 1U) * 286331153U);
}
uint Piece_bytes_0(const Piece_0 thread* this_4, int step_2, int late_2, int operand_3, ushort device* codebook_1, KernelContext_0 thread* kernelContext_7)
{
    int index_3 = int(2) * step_2 + late_2;
    uint nibbles_0;
    if(kBits_0 == int(8))
    {
        if(index_3 < int(4))
        {
            nibbles_0 = this_4->low_0[index_3 % int(4)];
        }
        else
        {
            nibbles_0 = this_4->more_0[index_3 % int(4)];
        }
        return nibbles_0;
    }
    if(kHasTable_0 == int(0))
    {
        int _S57 = int(4) * late_2;
        int _S58 = step_2 * kHighBits_0;
        return (Piece_moved_0(this_4->low_0[step_2], int(4), _S57, int(4) * kIsLeftAligned_0)) | (Piece_moved_0(this_4->more_0[_S58 / int(4)], kHighBits_0, _S57 + _S58 % int(4), int(4) - kHighBits_0 * kIsLeftAligned_0));
    }
    if(kEntry_0 > int(0))
    {
        int _S59 = index_3 % int(4);
        uint entry_1 = (((this_4->low_0[index_3 / int(4)]) >> uint(_S59 * int(8))) & 255U) | ((((this_4->tops_0[index_3 / int(4)]) >> uint(_S59 * kTopBits_0)) & ((1U << uint(kTopBits_0)) - 1U)) << 8U);
        if(kEntry_0 == int(8))
        {
            nibbles_0 = 2U * entry_1 + uint(this_4->part_3 % int(2));
        }
        else
        {
            nibbles_0 = entry_1;
        }
        nibbles_0 = uint(*(codebook_1 + nibbles_0));
    }
    else
    {
        nibbles_0 = (Piece_fields_0(this_4->low_0, kLowWords_0, step_2)) >> uint(int(16) * late_2);
    }
    uint nibbles_1 = nibbles_0 | (((Piece_fields_0(this_4->more_0, kHighBits_0, step_2)) << uint(kBits_0 - int(1))) >> uint(int(16) * late_2));
    return ((*kernelContext_7->level_pairs_0)[operand_3][nibbles_1 & 255U]) | (((*kernelContext_7->level_pairs_0)[operand_3][(nibbles_1 >> 8U) & 255U]) << 16U);
}
constant int fc_kGroup_0 [[function_constant(2)]];
constant int kGroup_0 = is_function_constant_defined(fc_kGroup_0) ? fc_kGroup_0 : int(32);
bool has_two_groups_0()
{
    return kGroup_0 < int(32);
}
constant int fc_kScales_0 [[function_constant(1)]];
constant int kScales_0 = is_function_constant_defined(fc_kScales_0) ? fc_kScales_0 : int(0);
constant int fc_kScaleColumns_0 [[function_constant(5)]];
constant int kScaleColumns_0 = is_function_constant_defined(fc_kScaleColumns_0) ? fc_kScaleColumns_0 : int(32);
uint scale_bits_0(ulong scales_0, int first_3)
{
    return (load_word_0(scales_0 + ulong(first_3 / int(32) * int(4)))) >> uint(first_3 % int(32));
}
float2 from_halves_0(uint word_2)
{
    return f16tof32_0(uint2(word_2 & 65535U, word_2 >> 16U));
}
float half_at_0(ulong scales_1, int index_4)
{
    return from_halves_0(scale_bits_0(scales_1, int(16) * index_4)).x;
}
int4 from_bytes_0(uint word_3)
{
    return int4(int(word_3 << 24U), int(word_3 << 16U), int(word_3 << 8U), int(word_3)) >> (uint4(24U) );
}
float2 group_scales_0(ulong scales_2, int group_0)
{
    int groups_0 = int(128) / kGroup_0;
    switch(kScales_0)
    {
    case int(1):
        {
            int _S60 = group_0 * kGroup_0 / kScaleColumns_0;
            float _S61 = half_at_0(scales_2, _S60);
            float _S62;
            if(kHasMins_0 != int(0))
            {
                _S62 = half_at_0(scales_2, groups_0 + group_0);
            }
            else
            {
                _S62 = 0.0f;
            }
            return float2(_S61, _S62);
        }
    case int(2):
        {
            return float2((as_type<float>(((scale_bits_0(scales_2, int(16) * group_0)) << 16U))), 0.0f);
        }
    case int(3):
        {
            float own_0 = float(from_bytes_0(scale_bits_0(scales_2, int(32) + int(8) * group_0)).x);
            if(!(kHasMins_0 != int(0)))
            {
                return float2((as_type<float>((load_word_0(scales_2)))) * own_0, 0.0f);
            }
            return from_halves_0(load_word_0(scales_2)) * float2(own_0, float(from_bytes_0(scale_bits_0(scales_2, int(32) + int(8) * (groups_0 + group_0))).x));
        }
    case int(4):
        {
            if(!(kHasMins_0 != int(0)))
            {
                return float2(half_at_0(scales_2, int(0)) * float(2U * ((scale_bits_0(scales_2, int(16) + int(4) * group_0)) & 15U) + 1U), 0.0f);
            }
            return from_halves_0(load_word_0(scales_2)) * float2(float((scale_bits_0(scales_2, int(32) + int(4) * group_0)) & 15U), float((scale_bits_0(scales_2, int(32) + int(4) * (groups_0 + group_0))) & 15U));
        }
    default:
        {
            return float2(1.0f, 0.0f);
        }
    }
}
float4 step_scales_0(ulong chunk_2, int row_5, int step_3)
{
    ulong scales_3 = chunk_2 + ulong(kScalesOffset_0 + int(4) * kScaleWords_0 * row_5);
    if(!has_two_groups_0())
    {
        float2 _S63 = group_scales_0(scales_3, step_3);
        return _S63.xyxy;
    }
    int _S64 = int(2) * step_3;
    float2 _S65 = group_scales_0(scales_3, _S64);
    float2 _S66 = group_scales_0(scales_3, _S64 + int(1));
    return float4(_S65, _S66);
}
int input_chunk_bytes_0()
{
    int _S67;
    if(has_floats_0())
    {
        _S67 = int(272);
    }
    else
    {
        _S67 = int(176);
    }
    return _S67;
}
int half_codes_offset_0(int part_4, int step_4)
{
    return int(16) * ((step_4 / int(2) * int(4) + part_4) * int(2) + step_4 % int(2));
}
float add_halves_0(float total_1, uint4 weights_0, uint4 inputs_3)
{
    float _S68 = total_1;
    int i_1 = int(0);
    for(;;)
    {
        if(i_1 < int(4))
        {
        }
        else
        {
            break;
        }
        float2 a_0 = from_halves_0(weights_0[i_1]);
        float2 b_0 = from_halves_0(inputs_3[i_1]);
        float _S69 = fma(a_0.y, b_0.y, fma(a_0.x, b_0.x, _S68));
        int i_2 = i_1 + int(1);
        _S68 = _S69;
        i_1 = i_2;
    }
    return _S68;
}
float2 totals_of_halves_0(const array<array<uint4, int(2)>, int(4)> thread* halves_1, ulong inputs_4, int part_5)
{
    thread array<float, int(4)> steps_2;
    int step_5 = int(0);
    for(;;)
    {
        if(step_5 < int(4))
        {
        }
        else
        {
            break;
        }
        uint4 given_0 = ((*(uint4 device*)((inputs_4 + ulong(half_codes_offset_0(part_5, step_5))))));
        steps_2[step_5] = add_halves_0(0.0f, (*halves_1)[step_5][int(0)], given_0);
        if(kBits_0 == int(32))
        {
            steps_2[step_5] = add_halves_0(steps_2[step_5], (*halves_1)[step_5][int(1)], given_0);
        }
        step_5 = step_5 + int(1);
    }
    thread array<float, int(4)> _S70 = steps_2;
    float _S71 = total_of_own_step_1(&_S70, part_5);
    return float2(_S71, 0.0f);
}
int byte_codes_offset_0(int part_6, int step_6)
{
    return int(8) * (part_6 * int(4) + step_6);
}
int2 add_bytes_0(int2 totals_0, uint2 weights_1, uint2 inputs_5)
{
    thread int2 _S72 = totals_0;
    int _S73 = (((totals_0.x) + int(dot(float4(as_type<char4>((weights_1.x))), float4(as_type<char4>((inputs_5.x)))))));
    _S72.x = _S73;
    if(has_two_groups_0())
    {
        int _S74 = _S72.x;
        int _S75 = (((_S72.y) + int(dot(float4(as_type<char4>((weights_1.y))), float4(as_type<char4>((inputs_5.y)))))));
        return int2(_S74, _S75);
    }
    int _S76 = (((_S72.x) + int(dot(float4(as_type<char4>((weights_1.y))), float4(as_type<char4>((inputs_5.y)))))));
    return int2(_S76, int(0));
}
float2 totals_of_bytes_0(const array<uint4, int(2)> thread* codes_0, ulong inputs_6, int part_7)
{
    thread array<int, int(4)> first_4;
    thread array<int, int(4)> second_0;
    int step_7 = int(0);
    for(;;)
    {
        if(step_7 < int(4))
        {
        }
        else
        {
            break;
        }
        uint4 given_1 = ((*(uint4 device*)((inputs_6 + ulong(byte_codes_offset_0(part_7, step_7))))));
        int2 _S77 = int2(int(0)) ;
        int2 _S78 = add_bytes_0(_S77, (*codes_0)[step_7 / int(2)].xy, given_1.xy);
        int2 _S79 = add_bytes_0(_S77, (*codes_0)[step_7 / int(2)].zw, given_1.zw);
        int4 totals_1 = int4(_S78, _S79);
        first_4[step_7] = totals_1.x;
        second_0[step_7] = totals_1.y;
        int _S80 = step_7 + int(1);
        first_4[_S80] = totals_1.z;
        second_0[_S80] = totals_1.w;
        step_7 = step_7 + int(2);
    }
    thread array<int, int(4)> _S81 = first_4;
    int _S82 = total_of_own_step_0(&_S81, part_7);
    float _S83 = float(_S82);
    if(has_two_groups_0())
    {
        thread array<int, int(4)> _S84 = second_0;
        int _S85 = total_of_own_step_0(&_S84, part_7);
        step_7 = _S85;
    }
    else
    {
        step_7 = int(0);
    }
    return float2(_S83, float(step_7));
}
struct HalfInputs_0
{
    array<array<array<array<array<uint, int(2)>, int(2)>, int(2)>, int(4)>, int(2)> codes_1;
    array<float, int(4)> scales_4;
};
struct ByteInputs_0
{
    array<array<array<uint, int(2)>, int(4)>, int(4)> codes_2;
    array<float, int(4)> scales_5;
    array<float, int(4)> sums_0;
    array<float, int(4)> first_half_sums_0;
};
float3 input_scales_0(ulong chunk_3, int step_8)
{
    if(has_floats_0())
    {
        return float3(((HalfInputs_0 device*)chunk_3)->scales_4[step_8], 0.0f, 0.0f);
    }
    ByteInputs_0 device* bytes_0 = (ByteInputs_0 device*)chunk_3;
    float _S86 = bytes_0->scales_5[step_8];
    float _S87;
    if(kHasMins_0 != int(0))
    {
        _S87 = bytes_0->sums_0[step_8];
    }
    else
    {
        _S87 = 0.0f;
    }
    bool _S88;
    if(kHasMins_0 != int(0))
    {
        _S88 = has_two_groups_0();
    }
    else
    {
        _S88 = false;
    }
    float _S89;
    if(_S88)
    {
        _S89 = bytes_0->first_half_sums_0[step_8];
    }
    else
    {
        _S89 = 0.0f;
    }
    return float3(_S86, _S87, _S89);
}
float scaled_step_0(float2 totals_2, float4 scales_6, float3 given_2)
{
    float sum_0 = totals_2.x * scales_6.x;
    bool _S90 = has_two_groups_0();
    float sum_1;
    if(_S90)
    {
        sum_1 = fma(totals_2.y, scales_6.z, sum_0);
    }
    else
    {
        sum_1 = sum_0;
    }
    float sum_2 = sum_1 * given_2.x;
    if(kHasMins_0 == int(0))
    {
        return sum_2;
    }
    if(_S90)
    {
        float _S91 = given_2.z;
        sum_1 = fma(scales_6.w, given_2.y - _S91, fma(scales_6.y, _S91, sum_2));
    }
    else
    {
        sum_1 = fma(scales_6.y, given_2.y, sum_2);
    }
    return sum_1;
}
float sigmoid_0(float x_0)
{
    float _S92;
    if(x_0 < -80.0f)
    {
        _S92 = -80.0f;
    }
    else
    {
        _S92 = x_0;
    }
    return 1.0f / (1.0f + exp2(-1.4426950216293335f * _S92));
}
float silu_0(float x_1)
{
    return x_1 * sigmoid_0(x_1);
}
float soft_cap_0(float x_2, float limit_1)
{
    return limit_1 * (2.0f * sigmoid_0(2.0f * x_2 / limit_1) - 1.0f);
}
float normal_share_below_0(float x_3)
{
    float t_0 = 1.0f / (1.0f + 0.23164187371730804f * abs(x_3));
    float tail_0 = 0.5f * (t_0 * (0.25482958555221558f + t_0 * (-0.2844967246055603f + t_0 * (1.42141377925872803f + t_0 * (-1.45315206050872803f + t_0 * 1.06140542030334473f))))) * exp(-0.5f * x_3 * x_3);
    float _S93;
    if(x_3 < 0.0f)
    {
        _S93 = tail_0;
    }
    else
    {
        _S93 = 1.0f - tail_0;
    }
    return _S93;
}
float softplus_0(float x_4)
{
    float _S94;
    if(x_4 > 20.0f)
    {
        _S94 = x_4;
    }
    else
    {
        if(x_4 < -8.0f)
        {
            _S94 = exp(x_4);
        }
        else
        {
            _S94 = log(1.0f + exp(x_4));
        }
    }
    return _S94;
}
float at_most_0(float x_5, float limit_2)
{
    float _S95;
    if(x_5 > limit_2)
    {
        _S95 = limit_2;
    }
    else
    {
        _S95 = x_5;
    }
    return _S95;
}
float clamped_0(float x_6, float limit_3)
{
    return - at_most_0(- at_most_0(x_6, limit_3), limit_3);
}
float activate_0(float x_7, const ActivationArgs_0 thread* activation_1)
{
    float _S96 = activation_1->limit_0;
    switch(activation_1->kind_0)
    {
    case int(1):
        {
            return silu_0(x_7);
        }
    case int(2):
        {
            return x_7 * sigmoid_0(x_7 * (x_7 * x_7 * 0.07135481387376785f + 1.59576916694641113f));
        }
    case int(3):
        {
            return sigmoid_0(x_7);
        }
    case int(4):
        {
            return soft_cap_0(x_7, _S96);
        }
    case int(5):
        {
            return soft_cap_0(x_7, _S96) * sigmoid_0(x_7);
        }
    case int(6):
        {
            return x_7 * normal_share_below_0(x_7);
        }
    case int(7):
        {
            float _S97;
            if(x_7 < 0.0f)
            {
                _S97 = 0.0f;
            }
            else
            {
                _S97 = x_7 * x_7;
            }
            return _S97;
        }
    case int(8):
        {
            return softplus_0(x_7);
        }
    case int(9):
        {
            return clamped_0(x_7, _S96);
        }
    case int(10):
        {
            return silu_0(at_most_0(x_7, _S96));
        }
    case int(11):
        {
            float _S98 = at_most_0(x_7, _S96);
            return _S98 * sigmoid_0(1.70200002193450928f * _S98);
        }
    case int(12):
        {
            return clamped_0(x_7, _S96) + 1.0f;
        }
    default:
        {
            return x_7;
        }
    }
}
float device* row_of_0(const Rows_0 thread* rows_3, int row_6)
{
    return rows_3->data_2 + long(row_6) * rows_3->stride_0;
}
void BlockWork_finish_0(const BlockWork_0 thread* this_5, int token_3, int row_7, float2 sums_1, KernelContext_0 thread* kernelContext_8)
{
    bool _S99;
    if(token_3 >= (this_5->tokens_0))
    {
        _S99 = true;
    }
    else
    {
        _S99 = row_7 >= (this_5->job_0->rows_1);
    }
    if(_S99)
    {
        return;
    }
    int which_0 = int(0);
    float result_1 = 1.0f;
    for(;;)
    {
        JobArgs_0 device* _S100 = this_5->job_0;
        if(which_0 < (this_5->job_0->operand_count_0))
        {
        }
        else
        {
            break;
        }
        float _S101;
        if(which_0 == int(0))
        {
            _S101 = sums_1.x;
        }
        else
        {
            _S101 = sums_1.y;
        }
        float _S102 = (&_S100->operands_0[which_0])->scale_1;
        int _S103 = this_5->expert_0;
        float _S104 = or_else_0((&_S100->operands_0[which_0])->expert_scales_0, this_5->expert_0, 1.0f, kernelContext_8);
        float x_8 = _S101 * (_S102 * _S104);
        float _S105 = or_else_0((&_S100->operands_0[which_0])->bias_0, _S103 * (&_S100->operands_0[which_0])->bias_stride_0 + row_7, 0.0f, kernelContext_8);
        float _S106 = x_8 + _S105;
        thread ActivationArgs_0 _S107 = (&_S100->operands_0[which_0])->activation_0;
        float _S108 = activate_0(_S106, &_S107);
        float result_2 = result_1 * _S108;
        which_0 = which_0 + int(1);
        result_1 = result_2;
    }
    int _S109 = BlockWork_output_row_0(this_5, token_3, kernelContext_8);
    int column_0 = this_5->expert_0 * this_5->job_0->head_stride_0 + row_7;
    if(((&this_5->job_0->addend_0)->data_2) != nullptr)
    {
        thread Rows_0 _S110 = this_5->job_0->addend_0;
        float device* _S111 = row_of_0(&_S110, _S109);
        result_1 = result_1 + *(_S111 + column_0);
    }
    if(((&this_5->job_0->factor_0)->data_2) != nullptr)
    {
        thread Rows_0 _S112 = this_5->job_0->factor_0;
        float device* _S113 = row_of_0(&_S112, _S109);
        result_1 = result_1 * *(_S113 + column_0);
    }
    thread Rows_0 _S114 = (&this_5->job_0->out_0)->rows_0;
    float device* _S115 = row_of_0(&_S114, _S109);
    *(_S115 + column_0) = result_1;
    return;
}
[[kernel]] void main_0(uint3 sv_groupthreadid_0 [[thread_position_in_threadgroup]], uint3 block_1 [[threadgroup_position_in_grid]], Constants_0 constant* constants_1 [[buffer(0)]])
{
    int i_3;
    thread KernelContext_0 kernelContext_9;
    (&kernelContext_9)->constants_0 = constants_1;
    threadgroup array<array<uint, int(256)>, int(2)> level_pairs_1;
    (&kernelContext_9)->level_pairs_0 = &level_pairs_1;
    threadgroup array<array<array<float, int(16)>, int(8)>, int(4)> segment_sums_1;
    (&kernelContext_9)->segment_sums_0 = &segment_sums_1;
    uint sv_groupindex_0 = (sv_groupthreadid_0[int(2)] + sv_groupthreadid_0[int(1)]) * 256U + sv_groupthreadid_0[int(0)];
    BlockWork_0 _S116 = BlockWork_x24init_0(int3(block_1), &kernelContext_9);
    if((_S116.tokens_0) <= int(0))
    {
        return;
    }
    thread BlockWork_0 _S117 = _S116;
    BlockWork_share_levels_0(&_S117, sv_groupindex_0, &kernelContext_9);
    int warp_0 = sv_groupindex_0 / int(64);
    int _S118 = sv_groupindex_0 % int(64) / int(4);
    int _S119 = sv_groupindex_0 % int(4);
    int band_warps_0 = _S116.job_0->operand_count_0 * _S116.job_0->segments_0;
    int _S120 = (_S116.block_0 * int(4) + warp_0) / band_warps_0;
    int band_row_0 = _S120 * int(16);
    int _S121 = warp_0 % band_warps_0;
    int operand_4 = _S121 / _S116.job_0->segments_0;
    int _S122 = warp_0 % _S116.job_0->segments_0;
    int begin_0 = _S122 * _S116.job_0->segment_chunks_0;
    int i_4;
    if(band_row_0 < (_S116.job_0->rows_1))
    {
        i_4 = min(begin_0 + _S116.job_0->segment_chunks_0, _S116.job_0->chunks_0);
    }
    else
    {
        i_4 = begin_0;
    }
    thread BlockWork_0 _S123 = _S116;
    ulong _S124 = BlockWork_band_at_0(&_S123, operand_4, band_row_0);
    ushort device* _S125 = (&(&(&_S116.job_0->operands_0[operand_4])->matrix_0)->tables_0)->codebook_0;
    thread array<ulong, int(8)> inputs_7;
    thread array<float, int(8)> sums_2;
    int t_1 = int(0);
    for(;;)
    {
        if(t_1 < kTokens_0)
        {
        }
        else
        {
            break;
        }
        thread BlockWork_0 _S126 = _S116;
        ulong _S127 = BlockWork_inputs_of_0(&_S126, t_1, &kernelContext_9);
        inputs_7[t_1] = _S127;
        sums_2[t_1] = 0.0f;
        t_1 = t_1 + int(1);
    }
    int chunk_4 = begin_0;
    for(;;)
    {
        if(chunk_4 < i_4)
        {
        }
        else
        {
            break;
        }
        ulong weights_2 = _S124 + ulong(chunk_4 * kChunkBytes_0);
        uint4 _S128 = uint4(0U) ;
        array<uint4, int(2)> _S129 = { _S128, _S128 };
        thread array<uint4, int(2)> codes_3;
        codes_3[int(0)] = _S128;
        codes_3[int(1)] = _S128;
        thread array<array<uint4, int(2)>, int(4)> halves_2;
        halves_2[int(0)] = _S129;
        halves_2[int(1)] = _S129;
        halves_2[int(2)] = _S129;
        halves_2[int(3)] = _S129;
        bool _S130 = has_floats_0();
        if(_S130)
        {
            i_3 = int(0);
            for(;;)
            {
                if(i_3 < int(8))
                {
                }
                else
                {
                    break;
                }
                int _S131 = i_3 % int(2);
                uint4 _S132;
                if(_S131 < (kBits_0 / int(16)))
                {
                    uint4 _S133 = load_halves_0(weights_2, _S118, _S119, i_3 / int(2), _S131);
                    _S132 = _S133;
                }
                else
                {
                    _S132 = uint4(int4(int(0)) );
                }
                halves_2[i_3 / int(2)][_S131] = _S132;
                i_3 = i_3 + int(1);
            }
        }
        else
        {
            Piece_0 _S134 = Piece_x24init_0(weights_2, _S118, _S119);
            i_3 = int(0);
            for(;;)
            {
                if(i_3 < int(8))
                {
                }
                else
                {
                    break;
                }
                int _S135 = i_3 / int(2);
                int _S136 = i_3 % int(2);
                thread Piece_0 _S137 = _S134;
                uint _S138 = Piece_bytes_0(&_S137, _S135, _S136, operand_4, _S125, &kernelContext_9);
                codes_3[i_3 / int(4)][i_3 % int(4)] = _S138;
                i_3 = i_3 + int(1);
            }
        }
        float4 _S139 = step_scales_0(weights_2, _S118, _S119);
        t_1 = int(0);
        for(;;)
        {
            if(t_1 < kTokens_0)
            {
            }
            else
            {
                break;
            }
            if(t_1 < (_S116.tokens_0))
            {
                ulong given_3 = inputs_7[t_1] + ulong(chunk_4 * input_chunk_bytes_0());
                float2 totals_3;
                if(_S130)
                {
                    thread array<array<uint4, int(2)>, int(4)> _S140 = halves_2;
                    float2 _S141 = totals_of_halves_0(&_S140, given_3, _S119);
                    totals_3 = _S141;
                }
                else
                {
                    thread array<uint4, int(2)> _S142 = codes_3;
                    float2 _S143 = totals_of_bytes_0(&_S142, given_3, _S119);
                    totals_3 = _S143;
                }
                float step_9 = scaled_step_0(totals_3, _S139, input_scales_0(given_3, _S119));
                float _S144 = (simd_shuffle_xor((step_9), ushort((1U))));
                float pair_0 = step_9 + _S144;
                float _S145 = sums_2[t_1] + pair_0;
                float _S146 = (simd_shuffle_xor((pair_0), ushort((2U))));
                sums_2[t_1] = _S145 + _S146;
            }
            t_1 = t_1 + int(1);
        }
        chunk_4 = chunk_4 + int(1);
    }
    t_1 = int(0);
    for(;;)
    {
        if(t_1 < kTokens_0)
        {
        }
        else
        {
            break;
        }
        if(_S119 == int(0))
        {
            (*(&kernelContext_9)->segment_sums_0)[warp_0][t_1][_S118] = sums_2[t_1];
        }
        t_1 = t_1 + int(1);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    int _S147 = int(4) / band_warps_0;
    int _S148 = _S147 * int(16);
    i_4 = sv_groupindex_0;
    for(;;)
    {
        if(i_4 < (_S116.tokens_0 * _S148))
        {
        }
        else
        {
            break;
        }
        int token_4 = i_4 / _S148;
        int _S149 = i_4 % _S148;
        int _S150 = _S149 / int(16) * band_warps_0;
        thread float2 totals_4 = float2(int2(int(0)) );
        i_3 = int(0);
        for(;;)
        {
            if(i_3 < (_S116.job_0->segments_0))
            {
            }
            else
            {
                break;
            }
            int _S151 = i_4 % int(16);
            totals_4.x = totals_4.x + (*(&kernelContext_9)->segment_sums_0)[_S150 + i_3][token_4][_S151];
            totals_4.y = totals_4.y + (*(&kernelContext_9)->segment_sums_0)[_S150 + band_warps_0 - _S116.job_0->segments_0 + i_3][token_4][_S151];
            i_3 = i_3 + int(1);
        }
        int _S152 = _S116.block_0 * _S148 + _S149;
        thread BlockWork_0 _S153 = _S116;
        BlockWork_finish_0(&_S153, token_4, _S152, totals_4, &kernelContext_9);
        i_4 = i_4 + int(256);
    }
    return;
}
